//go:build unix

package start_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/mpi"
)

const programVariable = "START_TEST_PROGRAM"

func TestMain(m *testing.M) {
	if program := os.Getenv(programVariable); program != "" {
		mpi.Main(func(world *mpi.Comm) error { return runRank(world, program) })
		return
	}
	os.Exit(m.Run())
}

func runRank(world *mpi.Comm, program string) error {
	what, who, _ := strings.Cut(program, " ")
	chosen, _ := strconv.Atoi(who)
	switch {
	case what == "size":
		fmt.Println("rank", world.Rank(), "of", world.Size())
		return world.Barrier()
	case what == "parent":
		child := exec.Command(os.Args[0])
		child.Env, child.Stdout = append(os.Environ(), programVariable+"=size"), os.Stdout
		return child.Run()
	case what == "kill" && world.Rank() == chosen:
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	case what == "abort" && world.Rank() == chosen:
		world.Abort(7)
	case what == "abort":
		select {} // it makes no call at all
	}
	// No rank has sent anything, so there is no connection that could tell of a death.
	_, err := mpi.Recv[byte](world, nil, mpi.AnySource, 0)
	if errors.Is(err, mpi.ErrPeerLost) && what == "kill" {
		fmt.Println("noticed:", err)
		os.Exit(0)
	}
	return err
}

type outcome struct {
	code   int
	output string
}

// runJob starts rank 0 last. In env, {} stands for the rank.
func runJob(t testing.TB, size int, program string, env ...string) []outcome {
	t.Helper()
	outcomes := make([]outcome, size)
	var all sync.WaitGroup
	for rank := size - 1; rank >= 0; rank-- {
		cmd := exec.CommandContext(t.Context(), os.Args[0])
		cmd.Env = append(os.Environ(), programVariable+"="+program, "RANKWIRE_SECRET="+secret)
		for _, entry := range env {
			cmd.Env = append(cmd.Env, strings.ReplaceAll(entry, "{}", strconv.Itoa(rank)))
		}
		var output strings.Builder
		cmd.Stdout, cmd.Stderr = &output, &output
		require.NoError(t, cmd.Start())
		all.Go(func() {
			_ = cmd.Wait() // the exit code tells
			outcomes[rank] = outcome{cmd.ProcessState.ExitCode(), output.String()}
		})
	}
	all.Wait()
	return outcomes
}

func coordinated(t testing.TB, size int, more ...string) []string {
	t.Helper()
	return append(more, "RANKWIRE_COORDINATOR="+freeAddress(t), "JOB_COMPLETION_INDEX={}", fmt.Sprint("RANKWIRE_SIZE=", size))
}

func TestTorchrunsVariablesAndASecretMakeAJob(t *testing.T) {
	host, port, _ := strings.Cut(freeAddress(t), ":")
	next, _ := strconv.Atoi(port)
	env := []string{"RANK={}", "WORLD_SIZE=2", "MASTER_ADDR=" + host, fmt.Sprint("MASTER_PORT=", next-1)}
	assert.Equal(t, []outcome{{0, "rank 0 of 2\n"}, {0, "rank 1 of 2\n"}}, runJob(t, 2, "size", env...))
	assert.Equal(t, []outcome{{0, "rank 0 of 1\n"}, {0, "rank 0 of 1\n"}}, runJob(t, 2, "parent", env...), "a rank's child is alone")
	assert.Regexp(t, "warning: .*runs alone.*\nrank 0 of 1", runJob(t, 1, "size", append(env, "RANKWIRE_SECRET=")...)[0].output)
}

func TestADeathIsNoticedByAll(t *testing.T) {
	for _, dead := range []int{0, 2} {
		for rank, o := range runJob(t, 4, fmt.Sprint("kill ", dead), coordinated(t, 4)...) {
			if rank != dead {
				assert.Regexp(t, `(?m)^(noticed:|mpi.Init: peer lost)`, o.output) // the death may come before a slow rank has left Init
			}
		}
	}
}

func TestAnAbortEndsAllWithItsCode(t *testing.T) {
	for _, rank := range []int{0, 1} {
		for _, o := range runJob(t, 3, fmt.Sprint("abort ", rank), coordinated(t, 3)...) {
			assert.Equal(t, 7, o.code, o.output)
		}
	}
}

func TestRankZeroReportsOnTheWholeJob(t *testing.T) {
	stalled := runJob(t, 3, "stall", coordinated(t, 3, "RANKWIRE_CHECK=on", "RANKWIRE_STALL=100ms")...)
	assert.Regexp(t, `stall: every rank is waiting(?s:.*) 0-2 +Recv`, stalled[0].output)
	assert.Equal(t, outcome{1, "rankwire: the job was ended because it stalled\n"}, stalled[2])
	assert.Contains(t, runJob(t, 3, "size", coordinated(t, 3, "RANKWIRE_STATS=on")...)[0].output, "ranks 0-2")
}

func TestInitGivesUpOnMissingRanks(t *testing.T) {
	o := runJob(t, 1, "size", coordinated(t, 3, "RANKWIRE_INIT_TIMEOUT=50ms")...)[0]
	assert.Equal(t, 1, o.code)
	assert.Regexp(t, "missing ranks 1-2 of 3.*RANKWIRE_INIT_TIMEOUT is 50ms", o.output)
}

// BenchmarkJob is timed from the start of the first of 64 ranks to the end of the last.
func BenchmarkJob(b *testing.B) {
	const size = 64
	b.Run("coordinator", func(b *testing.B) {
		for b.Loop() {
			require.Zero(b, runJob(b, size, "size", coordinated(b, size)...)[0].code)
		}
	})
	rankrun := b.TempDir() + "/rankrun"
	require.NoError(b, exec.Command("go", "build", "-o", rankrun, "../../../cmd/rankrun").Run())
	b.Run("rankrun", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, exec.Command(rankrun, "-n", strconv.Itoa(size), "-x", programVariable+"=size", os.Args[0]).Run())
		}
	})
}
