package mpitest_test

import (
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/test/jobtest"
	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
)

func TestMain(m *testing.M) {
	jobtest.HeedShort()
	m.Run()
}

// doomed is set in a copy of the test binary, which runs the ranks and is meant to fail.
const doomed = "MPITEST_DOOMED"

func runDoomed(t *testing.T) string {
	cmd := exec.Command(os.Args[0], "-test.run="+t.Name(), "-test.timeout=1m")
	cmd.Env = append(os.Environ(), doomed+"=1")
	output, _ := cmd.CombinedOutput()
	require.Equal(t, 1, cmd.ProcessState.ExitCode(), "%s", output)
	return string(output)
}

// failsWith requires the test to fail with these reports, on goroutines and on processes.
func failsWith(t *testing.T, options mpitest.Options, ranks func(*testing.T, *mpi.Comm), reports ...string) {
	t.Parallel()
	for name, run := range map[string]func(*testing.T, int, func(*testing.T, *mpi.Comm)){"Run": options.Run, "RunProcs": options.RunProcs} {
		t.Run(name+"_", func(t *testing.T) {
			if os.Getenv(doomed) != "" {
				run(t, 2, ranks)
				return
			}
			output := runDoomed(t)
			for _, report := range reports {
				assert.Regexp(t, report, output)
			}
		})
	}
}

func TestProcessesADeadlockFailsTheTestWithItsReport(t *testing.T) {
	failsWith(t, mpitest.Options{Stall: 100 * time.Millisecond}, func(_ *testing.T, world *mpi.Comm) {
		_, _ = mpi.Recv[int](world, nil, 1-world.Rank(), 7)
	}, `nothing has moved for 100ms`, `0-1 +Recv +a message from ranks 1, 0 in turn +7 +watch_linux_test.go:\d+\n`,
		`cycle: rank 0 -> 1 -> 0`, `the job was ended because it stalled`)
}

func TestProcessesCheckFailsTheTestWithWhatItFinds(t *testing.T) {
	failsWith(t, mpitest.Options{Check: true}, func(_ *testing.T, world *mpi.Comm) {
		if world.Rank() == 1 {
			mpi.Irecv[int](world, nil, 0, 3)
		}
	}, `check: rank 1: Irecv at watch_linux_test.go:\d+ \(0 bytes from rank 0 with tag 3\): the request was left over`)
}

func TestProcessesCheckComparesPersistentCollectives(t *testing.T) {
	failsWith(t, mpitest.Options{Check: true}, func(_ *testing.T, world *mpi.Comm) {
		if r := mpi.BcastInit(world, []int{0}, world.Rank()); r.Start() == nil {
			_ = mpi.WaitAll(r) // the report is what counts
		}
	}, `there: BcastInit, root \d, 8 bytes \(1 of int\), in BcastInit at watch_linux_test.go:\d+`)
}

func TestCheckPassesEveryCorrectUseOfARequest(t *testing.T) {
	mpitest.Options{Check: true}.Run(t, 2, func(t *testing.T, world *mpi.Comm) {
		other, out, in := 1-world.Rank(), []int64{1}, []int64{0}
		receive := func() {
			_, err := mpi.Recv(world, in, other, 0)
			require.NoError(t, err)
		}

		watched := mpi.Isend(world, out, other, 0)
		receive()
		<-watched.Done()
		out[0]++
		require.NoError(t, mpi.WaitAll(watched))

		persistent := mpi.SendInit(world, out, other, 0)
		for range 2 {
			require.NoError(t, persistent.Start())
			receive()
			require.NoError(t, mpi.WaitAll(persistent))
			out[0]++
		}

		require.NoError(t, mpi.Isend(world, []int64{1}, other, 0).Free())
		receive()
		assert.True(t, mpi.Irecv(world, in, other, 1).Cancel())
		require.NoError(t, mpi.WaitAll(mpi.Iallreduce(world, out, out, mpi.Sum)))
		assert.Equal(t, []int64{8}, out)
		if world.Rank() == 0 {
			require.NoError(t, world.Barrier())
		} else {
			require.NoError(t, mpi.WaitAll(world.Ibarrier()))
		}
	})
}

func TestProcessesThatNeverReachRunProcsFailTheTest(t *testing.T) {
	if os.Getenv(doomed) != "" {
		t.Run(strconv.Itoa(os.Getpid()), func(t *testing.T) { mpitest.RunProcs(t, 2, func(*testing.T, *mpi.Comm) {}) })
		return
	}
	assert.Contains(t, runDoomed(t), "never reached RunProcs")
}
