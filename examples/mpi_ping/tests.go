package main

import (
	"errors"
	"os"

	"github.com/rankwire/rankwire/mpi"
)

const (
	window    = 64 // messages in flight in the stream test
	cacheLine = 64
)

type test struct {
	name       string
	step       func(*bench) error
	operations int // in one step
	element    int // a size is rounded down to so many bytes; 0 if no bytes move
}

func tests() []test {
	return []test{
		{"latency", (*bench).latency, 2, 1},
		{"touch", (*bench).touch, 2, 1},
		{"stream", (*bench).stream, window, 1},
		{"barrier", (*bench).barrier, 1, 0},
		{"allreduce", (*bench).allreduce, 1, 8},
		{"alltoall", (*bench).alltoall, 1, 1},
		{"bcast", (*bench).bcast, 1, 1},
	}
}

// moved returns the bytes that an operation of some size carries.
func (t test) moved(size int) int {
	if t.element == 0 {
		return 0
	}
	return size - size%t.element
}

// bench is one rank's state while one size is measured.
type bench struct {
	world       *mpi.Comm
	size        int
	out, in     []byte // size bytes, and in alltoall that for each rank
	requests    [window]mpi.Request
	sum         byte
	root        int       // of the next broadcast
	terms, sums []float64 // of allreduce

	alloc     bool
	allocated []func() error // each frees a buffer

	verify         bool
	sent, received uint64
}

// send and recv are between ranks 0 and 1.
func (b *bench) send() error {
	if b.verify {
		b.sent++
		fill(b.out[:b.size], b.world.Rank(), b.sent)
	}
	return mpi.Send(b.world, b.out[:b.size], 1-b.world.Rank(), 0)
}

func (b *bench) recv() error {
	status, err := mpi.Recv(b.world, b.in[:b.size], 1-b.world.Rank(), 0)
	if b.verify && err == nil {
		b.received++
		return check(b.in[:status.Count], b.size, status.Source, b.received)
	}
	return err
}

// latency is a round trip of buffers that nobody reads or writes.
func (b *bench) latency() error {
	switch b.world.Rank() {
	case 0:
		if err := b.send(); err != nil {
			return err
		}
		return b.recv()
	case 1:
		if err := b.recv(); err != nil {
			return err
		}
		return b.send()
	}
	return nil
}

// touch is a round trip as a program makes it: every cache line is written before
// the send, and read after the receive.
func (b *bench) touch() error {
	switch b.world.Rank() {
	case 0:
		if err := b.produce(); err != nil {
			return err
		}
		return b.consume()
	case 1:
		if err := b.consume(); err != nil {
			return err
		}
		return b.produce()
	}
	return nil
}

func (b *bench) produce() error {
	out := b.out[:b.size]
	for i := 0; i < len(out); i += cacheLine {
		out[i]++
	}
	return b.send()
}

func (b *bench) consume() error {
	err := b.recv()
	in, sum := b.in[:b.size], byte(0)
	for i := 0; i < len(in); i += cacheLine {
		sum += in[i]
	}
	b.sum = sum
	return err
}

// checked says that the job runs under rankrun --check. A bandwidth test lets its receives share a buffer, which that forbids.
var checked = os.Getenv("RANKWIRE_CHECK") == "on"

// stream has a window of messages in flight, and then an empty reply.
func (b *bench) stream() error {
	rank := b.world.Rank()
	if rank > 1 {
		return nil
	}
	var err error
	if b.verify || checked {
		err = b.verifiedWindow()
	} else {
		for i := range b.requests {
			if rank == 0 {
				b.requests[i] = mpi.Isend(b.world, b.out[:b.size], 1, 0)
			} else {
				b.requests[i] = mpi.Irecv(b.world, b.in[:b.size], 0, 0)
			}
		}
		err = mpi.WaitAll(b.requests[:]...)
	}
	switch {
	case err != nil:
	case rank == 0:
		_, err = mpi.Recv(b.world, b.in[:0], 1, 0)
	default:
		err = mpi.Send(b.world, b.out[:0], 0, 0)
	}
	return err
}

// verifiedMemory bounds the buffers of the messages in flight, which must all differ.
const verifiedMemory = 256 << 20

func (b *bench) verifiedWindow() error {
	depth := min(max(verifiedMemory/max(b.size, 1), 1), window)
	if len(b.out) < depth*b.size {
		var err error
		if b.out, _, err = buffers[byte](b, depth*b.size); err != nil {
			return err
		}
	}
	slot := func(i int) []byte { return b.out[i%depth*b.size:][:b.size] }
	var errs []error
	for i := range window + depth {
		if i >= depth {
			status, err := b.requests[i-depth].Wait()
			if b.received++; err == nil && b.world.Rank() == 1 {
				err = check(slot(i)[:status.Count], b.size, 0, b.received)
			}
			errs = append(errs, err)
		}
		switch {
		case i >= window:
		case b.world.Rank() == 0:
			b.sent++
			fill(slot(i), 0, b.sent)
			b.requests[i] = mpi.Isend(b.world, slot(i), 1, 0)
		default:
			b.requests[i] = mpi.Irecv(b.world, slot(i), 0, 0)
		}
	}
	return errors.Join(errs...)
}
