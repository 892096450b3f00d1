package chaos

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rankwire/rankwire/mpi"
	"github.com/stretchr/testify/require"
)

// A work is a collective piece of traffic, which its key sets apart from all others.
// It returns the library's errors, and ends the job if a call that succeeds gives a wrong byte.
type work func(r *rank, c *mpi.Comm, key int) error

func works() []work { return []work{shift, wildcards, cancels, collectives, windows} }

func neighbours(c *mpi.Comm, steps int) (from, to int) {
	return (c.Rank() + c.Size() - steps%c.Size()) % c.Size(), (c.Rank() + steps) % c.Size()
}

// settle waits for requests. After an error it revokes first, as some may never be matched.
func settle(c *mpi.Comm, err error, requests ...mpi.Request) error {
	for range requests {
		if err != nil {
			c.Revoke()
		}
		_, _, next := mpi.WaitAny(requests...)
		err = errors.Join(err, next)
	}
	return err
}

// shift sends a burst of mixed sizes round a ring, with one tag, so that order matters.
func shift(r *rank, c *mpi.Comm, key int) (err error) {
	d := dice(key)
	from, to := neighbours(c, 1+d.IntN(3))
	sizes, sends := make([]int, 12), []mpi.Request{}
	for i := range sizes {
		sizes[i] = someSize(d, 21)
		sends = append(sends, mpi.Isend(c, pattern(sizes[i], key, i, c.Rank()), to, 0))
	}
	for i := 0; i < len(sizes) && err == nil; i++ {
		var got []byte
		if got, _, err = mpi.RecvAppend(c, got, from, 0); err == nil {
			r.verify(got, sizes[i], key, i, from)
		}
	}
	return settle(c, err, sends...)
}

// wildcards has every rank send to each, which takes the messages as they come.
func wildcards(r *rank, c *mpi.Comm, key int) (err error) {
	size, tag, heard := someSize(dice(key), 18), 2+key%(1<<30), map[int]bool{}
	var sends []mpi.Request
	for to := range c.Size() {
		sends = append(sends, mpi.Issend(c, pattern(size, key, c.Rank(), to), to, tag))
	}
	for got := make([]byte, size); len(heard) < c.Size() && err == nil; {
		var status mpi.Status
		if status, err = mpi.Recv(c, got, mpi.AnySource, tag); err == nil {
			r.verify(got[:status.Count], size, key, status.Source, c.Rank())
			require.False(r, heard[status.Source], "a message came twice")
			heard[status.Source] = true
		}
	}
	return settle(c, err, sends...)
}

// cancels gives sends and receives up at random moments, and tries again. Each message
// must still come once, and the buffer of a cancelled call belongs to the program at once.
func cancels(r *rank, c *mpi.Comm, key int) error {
	const tag, messages = 1, 6
	from, to := neighbours(c, 1)
	size := func(i int) int { return someSize(dice(key, i), 20) }
	persist := func(side int, try func(c *mpi.Comm, i int) error) error {
		d := dice(key, c.Rank(), side)
		for i, tries := 0, 1; i < messages; tries++ {
			ctx, cancel := context.WithTimeout(context.Background(), time.Duration(d.IntN(100*tries*tries))*time.Microsecond)
			err := try(c.WithContext(ctx), i)
			if cancel(); err == nil {
				i, tries = i+1, 0
			} else if !errors.Is(err, context.DeadlineExceeded) {
				c.Revoke()
				return err
			}
		}
		return nil
	}
	sent := make(chan error)
	go func() {
		sent <- persist(0, func(c *mpi.Comm, i int) error {
			data := pattern(size(i), key, i, c.Rank())
			defer clear(data)
			return mpi.Ssend(c, data, to, tag)
		})
	}()
	var abandoned [][]byte
	err := persist(1, func(c *mpi.Comm, i int) error {
		got := make([]byte, size(i))
		status, err := mpi.Recv(c, got, from, tag)
		if err == nil {
			r.verify(got[:status.Count], size(i), key, i, from)
		} else if errors.Is(err, context.DeadlineExceeded) {
			abandoned = append(abandoned[max(len(abandoned)-3, 0):], got)
		}
		return err
	})
	for _, buffer := range abandoned {
		require.False(r, slices.ContainsFunc(buffer, func(b byte) bool { return b != 0 }), "a cancelled receive wrote to its buffer")
	}
	return errors.Join(err, <-sent)
}

// collectives run on a new communicator with the ranks in reverse.
func collectives(r *rank, parent *mpi.Comm, key int) error {
	c, err := parent.Split(0, -parent.Rank())
	if err != nil {
		parent.Revoke()
	}
	defer c.Close()
	// A death can leave just some ranks with c, who would wait there for the others.
	if ok, lost := parent.Agree(err == nil); !ok || lost != nil {
		return errors.Join(err, lost, mpi.ErrRevoked)
	}
	d, n := dice(key), c.Size()
	size, root := someSize(d, 20), d.IntN(n)
	data := pattern(size, key, c.Rank())
	if err = mpi.Bcast(c, data, root); err == nil {
		r.verify(data, size, key, root)
		err = reduceAndTranspose(r, c, key)
	}
	if err != nil {
		c.Revoke()
	}
	return err
}

func reduceAndTranspose(r *rank, c *mpi.Comm, key int) error {
	d := dice(key, 1)
	size, block := someSize(d, 19), someSize(d, 17)
	sum, blocks := pattern(size, key, c.Rank()), []byte{}
	for to := range c.Size() {
		blocks = append(blocks, pattern(block, key, c.Rank(), to)...)
	}
	summing := mpi.Iallreduce(c, sum, sum, mpi.Sum)
	if err := settle(c, mpi.Alltoall(c, blocks, blocks), summing); err != nil {
		return err
	}
	for from := range c.Size() {
		r.verify(blocks[from*block:][:block], block, key, from, c.Rank())
		if from > 0 {
			for i, b := range pattern(size, key, from) {
				sum[i] -= b
			}
		}
	}
	r.verify(sum, size, key, 0)
	return c.Barrier()
}

// windows puts, gets, and counts both atomically and under a lock.
func windows(r *rank, c *mpi.Comm, key int) (err error) {
	const atomicAt, lockedAt, dataAt, counts = 0, 1, 2, 3
	d := dice(key)
	size, host := someSize(d, 19), d.IntN(c.Size())
	from, to := neighbours(c, 1)
	w, err := mpi.NewWindow[byte](c, dataAt+size)
	if err != nil {
		return err
	}
	got, counter := make([]byte, size), []byte{0}
	steps := []func() error{
		func() error { return w.Put(pattern(size, key, c.Rank()), to, dataAt) },
		w.Fence,
		func() error { return w.Get(got, to, dataAt) },
	}
	steps = append(steps, slices.Repeat([]func() error{
		func() error { return w.Accumulate([]byte{1}, host, atomicAt, mpi.Sum) },
		func() error { return w.Lock(host) },
		func() error { return w.Get(counter, host, lockedAt) },
		func() error { return w.Put([]byte{counter[0] + 1}, host, lockedAt) },
		func() error { return w.Unlock(host) },
	}, counts)...)
	for _, step := range append(steps, w.Fence) {
		if err := step(); err != nil {
			c.Revoke()
			return errors.Join(err, w.Close())
		}
	}
	r.verify(w.Local()[dataAt:], size, key, from)
	r.verify(got, size, key, c.Rank())
	if total := byte(counts * c.Size()); c.Rank() == host {
		require.Equal(r, []byte{total, total}, w.Local()[:dataAt])
	}
	return w.Close()
}
