package chaos

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/rankwire/rankwire/internal/test/jobtest"
	"github.com/rankwire/rankwire/mpi"
	"github.com/stretchr/testify/require"
)

// What a service does over months: nothing may be kept of a communicator, a window or a job that has gone.

var (
	rounds = flag.Int("rounds", 2000, "how many rounds of communicators and windows each transport takes")
	jobs   = flag.Int("jobs", 160, "how many jobs join a server")
)

const (
	epochs = 16
	secret = "a secret of sixteen bytes"
)

func TestProcessesKeepNothingOfClosedCommunicatorsAndWindows(t *testing.T) {
	for _, transport := range transports()[:min(2, len(transports()))] {
		t.Run(transport, func(t *testing.T) {
			t.Log("\n" + jobtest.Run(t, onThisHost(2, transport, "--timeout", "20m"), "rounds", strconv.Itoa(*rounds)).Stdout)
		})
	}
}

func soakRounds(r *rank) {
	gauges, other := newGauges(256, 16<<10), 1-r.Rank()
	small, large := make([]byte, 4<<10), make([]byte, 300<<10)
	for range epochs {
		for range r.number() / epochs {
			c, err := r.Dup()
			r.must(err)
			r.must(mpi.Send(c, small, other, 0))
			r.leaveAndCancel(c, large, other)
			r.useWindow(c, other)
			r.must(c.Close())
		}
		gauges.read(r)
	}
	gauges.requireFlat(r)
}

func (r *rank) leaveAndCancel(c *mpi.Comm, large []byte, other int) {
	r.must(mpi.Isend(c, large, other, 2).Free())
	ctx, cancel := context.WithCancel(context.Background())
	timed := c.WithContext(ctx)
	requests := []mpi.Request{mpi.Issend(timed, large, other, 3), mpi.Irecv[byte](timed, nil, other, 4), mpi.Issend(c, large, other, 5)}
	cancel()
	require.True(r, requests[2].Cancel())
	for _, request := range requests {
		require.ErrorIs(r, second(request.Wait()), context.Canceled)
	}
}

func (r *rank) useWindow(c *mpi.Comm, other int) {
	w, err := mpi.NewWindow[int64](c, 1)
	r.must(err)
	r.must(w.Lock(other))
	r.must(w.Put([]int64{1}, other, 0))
	r.must(w.Unlock(other))
	r.must(w.Close())
}

func TestProcessesKeepNothingOfJobsThatHaveLeft(t *testing.T) {
	flags := []string{"-n", "2", "-x", "RANKWIRE_IF_INCLUDE=127.0.0.1", "--timeout", "20m"}
	t.Log("\n" + jobtest.Run(t, flags, "server", strconv.Itoa(*jobs)).Stdout)
}

// serveJobs starts its own clients. Every third dies, and the others leave in good order.
func serveJobs(r *rank) {
	const warmUp = 130 // a rank remembers that many
	var l *mpi.Listener
	if r.Rank() == 0 {
		var err error
		l, err = mpi.Listen("127.0.0.1:0", secret)
		r.must(err)
		defer l.Close()
	}
	for i := range warmUp {
		r.serveJob(l, i%3 == 0)
	}
	gauges := newGauges(64, 16<<10)
	for range epochs {
		for i := range r.number() / epochs {
			r.serveJob(l, i%3 == 0)
		}
		gauges.read(r)
	}
	gauges.requireFlat(r)
}

func (r *rank) serveJob(l *mpi.Listener, dies bool) {
	if l != nil {
		client := exec.Command(os.Args[0], os.Args[1], "client", l.Addr(), strconv.FormatBool(dies))
		client.Env, client.Stderr = []string{"RANKWIRE_IF_INCLUDE=127.0.0.1"}, os.Stderr
		r.must(client.Start())
		defer func() { require.Equal(r, dies, client.Wait() != nil) }()
	}
	c, err := mpi.Accept(r.Comm, l, nil, 0)
	r.must(err)
	r.must(second(mpi.Recv[byte](c, nil, r.Size(), 0)))
	r.lost(second(mpi.Recv[byte](c, nil, r.Size(), 0)))
	r.must(c.Close())
}

func joinServer(r *rank) {
	c, err := mpi.Dial(r.Comm, r.args[0], secret, "", 0)
	r.must(err)
	for server := range c.Rank() {
		r.must(mpi.Ssend[byte](c, nil, server, 0))
	}
	if r.args[1] == "true" {
		r.die()
	}
}
