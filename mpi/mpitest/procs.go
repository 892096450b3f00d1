package mpitest

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rankwire/rankwire/internal/boot/pmi"
	"github.com/rankwire/rankwire/mpi"
)

// rankOf names, in a rank's environment, the test that started it.
const rankOf = "MPITEST_RANK_OF"

// RunProcs is Run with ranks that are processes, which use the transports of a real
// job. It needs Linux or macOS.
//
// Each rank is the test binary, which runs t again up to this call, and then f. So t
// must get here under the same name each time, and f shares no memory with it. Ranks
// inherit the environment, but not flags that the test defines. The first rank to fail
// ends the job, and its output is shown.
func RunProcs(t *testing.T, n int, f func(t *testing.T, world *mpi.Comm)) {
	t.Helper()
	Options{}.RunProcs(t, n, f)
}

// RunProcs is the function RunProcs, with options.
func (o Options) RunProcs(t *testing.T, n int, f func(t *testing.T, world *mpi.Comm)) {
	t.Helper()
	isRank := false
	t.Run("procs", func(t *testing.T) {
		if isRank = os.Getenv(rankOf) == t.Name(); !isRank {
			newJob(t, n, o).runProcesses()
			return
		}
		world, err := mpi.Init()
		if err != nil {
			t.Fatal(err)
		}
		runAndClose(t, world, f)
	})
	if isRank {
		t.SkipNow() // the rest of the test is for the process that started the ranks
	}
}

func (j *job) runProcesses() {
	ctx, kill := context.WithCancel(context.Background())
	defer kill()
	defer j.closeMonitor()
	j.onEnd(kill)
	j.sockets = make([]*pmi.Socket, j.size)
	j.OnOOB = func(rank, _ int) bool { return j.takeOOB(rank, j.sockets[rank]) } // the ranks are this same binary
	var all sync.WaitGroup
	for rank := range j.size {
		all.Go(func() {
			output, err := j.runProcess(ctx, rank)
			switch {
			case err != nil && j.end():
				j.t.Errorf("mpitest: rank %d: %v\n%s", rank, err, output)
			case err != nil && len(output) > 0, testing.Verbose():
				j.t.Logf("rank %d:\n%s", rank, output)
			}
		})
	}
	all.Wait()
}

func (j *job) runProcess(ctx context.Context, rank int) ([]byte, error) {
	// The rank is killed when the thread that started it ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	served, own, err := pmi.Pair()
	if err != nil {
		return nil, err
	}
	defer served.Close()
	var output bytes.Buffer
	cmd := exec.CommandContext(ctx, binary, j.testFlags()...)
	cmd.Env = append(append(j.options.environ(), pmi.Environ(rank, j.size, 3)...), rankOf+"="+j.t.Name())
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = &output, &output, []*os.File{own}
	cmd.SysProcAttr, cmd.WaitDelay = diesWithParent(), time.Second
	err = cmd.Start()
	own.Close()
	if err != nil {
		return nil, err
	}
	j.sockets[rank] = &pmi.Socket{File: served}
	j.report(j.Serve(rank, j.sockets[rank]))
	switch err = cmd.Wait(); {
	case err != nil:
	case !j.Joined(rank) && !j.Finalized(rank):
		err = errors.New("it never reached RunProcs: the test must get there under the same name, and without flags of its own")
	default:
		j.report(j.Exited(rank))
	}
	return output.Bytes(), err
}

// testFlags make the test binary run just this test.
func (j *job) testFlags() []string {
	parts := strings.Split(j.t.Name(), "/")
	for i, part := range parts {
		parts[i] = "^" + regexp.QuoteMeta(part) + "$"
	}
	flags := []string{
		"-test.run=" + strings.Join(parts, "/"),
		"-test.short=" + strconv.FormatBool(testing.Short()), "-test.v=" + strconv.FormatBool(testing.Verbose()),
	}
	if f := flag.Lookup("test.gocoverdir"); f != nil && f.Value.String() != "" {
		flags = append(flags, "-test.gocoverdir="+f.Value.String())
	}
	return flags
}
