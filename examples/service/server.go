package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rankwire/rankwire/mpi"
)

// serve answers requests until ctx ends, finishes those that it has, and dismisses the workers.
func serve(ctx context.Context, world *mpi.Comm, listener net.Listener, timeout time.Duration) error {
	mux := http.NewServeMux()
	mux.Handle("GET /factors/{n}", &handler{world: world, timeout: timeout})
	server := &http.Server{Handler: mux, ReadTimeout: timeout, IdleTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	stopping, cancel := context.WithTimeout(context.Background(), 2*timeout+time.Second)
	defer cancel()
	err := server.Shutdown(stopping)
	for worker := 1; worker < world.Size() && err == nil; worker++ {
		err = dismiss(world.WithContext(stopping), worker)
	}
	return err
}

// dismiss waits for the worker's last answer, so that none comes after this rank has closed.
func dismiss(c *mpi.Comm, worker int) error {
	err := mpi.SendValue(c, question{}, worker, stopTag)
	if err == nil {
		_, _, err = mpi.RecvValue[answer](c, worker, stopTag)
	}
	if errors.Is(err, mpi.ErrPeerLost) {
		return nil
	}
	return err
}

type handler struct {
	world   *mpi.Comm
	timeout time.Duration
	asked   atomic.Uint64
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	n, err := strconv.ParseUint(r.PathValue("n"), 10, 64)
	if err != nil || n < 2 {
		http.Error(w, "the number must be from 2 to 2^64-1", http.StatusBadRequest)
		return
	}
	switch factors, err := h.ask(r.Context(), n); {
	case errors.Is(err, context.DeadlineExceeded):
		http.Error(w, fmt.Sprint("no answer within ", h.timeout), http.StatusGatewayTimeout)
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadGateway)
	default:
		fmt.Fprintln(w, factors)
	}
}

// ask gives each question a tag of its own, so that no handler gets another's answer.
func (h *handler) ask(ctx context.Context, n uint64) ([]uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	c, serial := h.world.WithContext(ctx), h.asked.Add(1)
	worker, tag := 1+int(serial%uint64(c.Size()-1)), 1+int(serial%math.MaxInt32)
	if err := mpi.SendValue(c, question{N: n, Timeout: h.timeout}, worker, tag); err != nil {
		return nil, err // it was not sent, so no answer will come
	}
	reply, _, err := mpi.RecvValue[answer](c, worker, tag)
	if err != nil && errors.Is(err, ctx.Err()) {
		mpi.Discard(c, worker, tag) // or the late answer would stay for ever
	}
	if reply.TimedOut {
		err = context.DeadlineExceeded
	}
	return reply.Factors, err
}
