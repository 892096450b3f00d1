"""A worker for the manager in main.go. It integrates 4 / (1 + x²) over the intervals that it is given."""
from array import array

from mpi4py import MPI

STOP_TAG, RESULT_TAG = 2, 3

# Go talks to the methods with capitals, which send buffers. The others send pickles.
world, status = MPI.COMM_WORLD, MPI.Status()
steps, done = array("q", [0]), array("q", [0])
interval, result = array("d", [0, 0]), array("d", [0])
world.Bcast(steps, root=0)

while True:
    world.Send(result, dest=0, tag=RESULT_TAG)  # the first, which is 0, asks for work
    world.Recv(interval, source=0, status=status)
    if status.tag == STOP_TAG:
        break
    width = (interval[1] - interval[0]) / steps[0]
    result[0] = width * sum(4 / (1 + (interval[0] + (i + 0.5) * width) ** 2) for i in range(steps[0]))
    done[0] += 1

world.Reduce(done, None, op=MPI.SUM, root=0)
