"""The Python side of a mixed job. share is that of mixed_test.go, call for call."""
from array import array

from mpi4py import MPI


def share(c: MPI.Intracomm) -> None:
    me, n = c.rank, c.size
    got = array("d", [0])
    c.Sendrecv(array("d", [me + 0.5]), (me + 1) % n, 7, got, MPI.ANY_SOURCE, 7)
    assert got[0] == (me - 1) % n + 0.5
    large = array("d", [me] * 300000)
    c.Allreduce(MPI.IN_PLACE, large)
    assert large[-1] == n * (n - 1) // 2
    three = array("q", [me, me + 1, me + 2])
    c.Bcast(three, n - 1)
    assert list(three) == [n - 1, n, n + 1]
    each, own, counts = array("i", [0] * n), array("i", [0]), list(range(1, n + 1))
    c.Allgather(array("i", [me]), each)
    c.Alltoall(MPI.IN_PLACE, each)
    c.Reduce_scatter_block(each, own, MPI.MAX)
    assert list(each) == [me] * n and own[0] == n - 1
    blocks, own = array("i", [0] * sum(counts)), array("i", [me] * (me + 1))
    c.Allgatherv(own, [blocks, counts])
    c.Gatherv(own, [blocks, counts], 0)
    c.Reduce_scatter(blocks, own, counts)
    assert own[me] == n * me
    ranks = array("i", [0] * n)
    c.Alltoallv([each, [1] * n], [ranks, [1] * n])
    assert list(ranks) == list(range(n))
    c.Barrier()


world = MPI.COMM_WORLD
share(world)
share(world.Dup().Split(world.rank % 2, -world.rank))
