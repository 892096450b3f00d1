package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
)

// service is a running job, as its client sees it.
type service struct {
	address string
	stop    func()
}

// get returns the status and the body.
func (s service) get(n any) string {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(fmt.Sprintf("http://%s/factors/%v", s.address, n))
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, body)
}

// withService runs a job while client does. Check fails the test if a message is left unreceived.
func withService(t *testing.T, ranks int, timeout time.Duration, solve func(context.Context, uint64) answer, client func(service)) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		defer stop()
		client(service{listener.Addr().String(), stop})
	}()
	mpitest.Options{Check: true, Stall: time.Minute}.Run(t, ranks, func(t *testing.T, world *mpi.Comm) {
		if world.Rank() == 0 {
			require.NoError(t, serve(ctx, world, listener, timeout))
		} else {
			require.NoError(t, work(world, solve))
		}
	})
}

func TestEachOfManyRequestsGetsItsOwnAnswer(t *testing.T) {
	for _, ranks := range []int{2, 5} {
		withService(t, ranks, time.Minute, factor, func(s service) {
			var all sync.WaitGroup
			for n, want := range map[string]string{
				"2": "200 [2]\n", "49": "200 [7 7]\n", "360": "200 [2 2 2 3 3 5]\n", "600851475143": "200 [71 839 1471 6857]\n",
				"1": "400 the number must be from 2 to 2^64-1\n", "six": "400 the number must be from 2 to 2^64-1\n",
			} {
				for range 4 {
					all.Go(func() { assert.Equal(t, want, s.get(n)) })
				}
			}
			all.Wait()
		})
	}
}

func TestLateAnswerIsATimeoutAndIsDiscarded(t *testing.T) {
	const prime = uint64(1<<64 - 59)
	late := make(chan struct{})
	withService(t, 2, 300*time.Millisecond, func(ctx context.Context, n uint64) answer {
		<-late
		return factor(ctx, n)
	}, func(s service) {
		assert.Equal(t, "504 no answer within 300ms\n", s.get(prime))
		close(late)
	})
}

func TestStoppingFinishesTheRequestsThatHaveBegun(t *testing.T) {
	begun, finish, got := make(chan struct{}), make(chan struct{}), make(chan string, 1)
	withService(t, 3, time.Minute, func(ctx context.Context, n uint64) answer {
		close(begun)
		<-finish
		return factor(ctx, n)
	}, func(s service) {
		go func() { got <- s.get(15) }()
		<-begun
		s.stop()
		assert.Eventually(t, func() bool { return s.get("none")[:3] != "400" }, time.Minute, time.Millisecond, "it takes no new requests")
		close(finish)
	})
	assert.Equal(t, "200 [3 5]\n", <-got)
}

func TestBadSettingsAreNamed(t *testing.T) {
	mpitest.Run(t, 2, func(t *testing.T, world *mpi.Comm) {
		assert.ErrorContains(t, run(t.Context(), world.Self(), "127.0.0.1:0", time.Second), "needs a worker")
		assert.ErrorContains(t, run(t.Context(), world, "127.0.0.1:0", 0), "-timeout is 0s")
	})
}
