// Package mpitest runs the ranks of a job inside go test.
//
// Ranks take their settings from the environment, as in a real job. So
// RANKWIRE_BTL=cci-tcp runs the same tests over the network module.
package mpitest

import (
	"errors"
	"net"
	"runtime"
	"strconv"
	"sync"
	"testing"
	_ "unsafe" // for go:linkname

	"github.com/rankwire/rankwire/btl/cci/ccitls"
	"github.com/rankwire/rankwire/btl/self"
	"github.com/rankwire/rankwire/internal/boot/pmi"
	"github.com/rankwire/rankwire/internal/rank/monitor"
	"github.com/rankwire/rankwire/internal/rank/settings"
	"github.com/rankwire/rankwire/internal/rank/wireup"
	"github.com/rankwire/rankwire/mpi"
)

//go:linkname newWorld github.com/rankwire/rankwire/mpi.newWorld
func newWorld(*wireup.Rank) *mpi.Comm

// Run calls f on n ranks that are goroutines, so the race detector sees them all.
// Each is a subtest of t, and its world is closed when f returns. A rank that stops
// with t.Fatal ends the job, so that the others do not wait for it. If all ranks
// wait and nothing moves, the test fails with a report of who waits for what.
func Run(t *testing.T, n int, f func(t *testing.T, world *mpi.Comm)) {
	t.Helper()
	Options{}.Run(t, n, f)
}

// Run is the function Run, with options.
func (o Options) Run(t *testing.T, n int, f func(t *testing.T, world *mpi.Comm)) {
	t.Helper()
	j, hub := newJob(t, n, o), new(self.Hub)
	defer j.closeMonitor()
	var all sync.WaitGroup
	for rank := range n {
		served, own := net.Pipe()
		j.onEnd(func() { own.Close() })
		all.Go(func() { j.report(j.Serve(rank, served)) })
		all.Go(func() {
			opt := wireup.Options{Settings: j.settings, Hub: hub, Monitor: j.monitor, OpenTLS: ccitls.Open}
			t.Run("rank"+strconv.Itoa(rank), func(t *testing.T) { j.runRank(t, own, rank, opt, f) })
			own.Close()
			j.report(j.Exited(rank))
		})
	}
	all.Wait()
}

func (j *job) runRank(t *testing.T, conn net.Conn, rank int, opt wireup.Options, f func(*testing.T, *mpi.Comm)) {
	returned := false
	defer func() {
		if !returned && !t.Skipped() {
			j.end()
		}
	}()
	var err error
	if opt.Launcher, err = pmi.NewClient(conn, rank, j.size); err != nil {
		t.Fatal("mpitest:", err)
	}
	opt.Exit = func(int) {
		t.Fail()
		runtime.Goexit()
	}
	started, err := wireup.Start(opt)
	if err != nil {
		t.Fatal("mpitest:", err)
	}
	j.onEnd(func() { _ = started.Halt() }) // the job has failed already
	runAndClose(t, newWorld(started), f)
	returned = true
}

// runAndClose leaves the world open after t.Fatal or a panic, since Close would wait for the other ranks.
func runAndClose(t *testing.T, world *mpi.Comm, f func(*testing.T, *mpi.Comm)) {
	returned := false
	defer func() {
		if !returned && !t.Skipped() {
			return
		}
		// ErrInvalid says that f has closed it.
		if err := world.Close(); err != nil && !errors.Is(err, mpi.ErrInvalid) {
			t.Error(err)
		}
	}()
	f(t, world)
	returned = true
}

// job stands in for the launcher.
type job struct {
	*pmi.Server
	t        *testing.T
	size     int
	options  Options
	settings settings.Settings
	monitor  *monitor.Monitor
	channels sync.WaitGroup
	sockets  []*pmi.Socket // by rank, for processes

	mu       sync.Mutex
	ended    bool
	stoppers []func()
}

func newJob(t *testing.T, n int, options Options) *job {
	t.Helper()
	if n < 1 {
		t.Fatalf("mpitest: the number of ranks is %d, and must be at least 1", n)
	}
	s, err := settings.Load(options.getenv)
	if err != nil {
		t.Fatal("mpitest:", err)
	}
	j := &job{Server: pmi.NewServer(make([]int, n)), t: t, size: n, options: options, settings: s}
	j.startMonitor()
	return j
}

// onEnd has stop called if the job is cut short, or has been.
func (j *job) onEnd(stop func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.stoppers = append(j.stoppers, stop); j.ended {
		stop()
	}
}

// end cuts the job short, and reports whether it was the first to.
func (j *job) end() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ended {
		return false
	}
	j.ended = true
	for _, stop := range j.stoppers {
		stop()
	}
	return true
}

func (j *job) report(failure *pmi.Failure) {
	if failure != nil && j.end() {
		j.t.Error("mpitest:", failure)
	}
}
