//go:build linux

package main

import (
	"errors"
	"time"

	"github.com/rankwire/rankwire/mpi"
)

// reverse posts 10,000 receives, whose messages then come last first.
func reverse(world *mpi.Comm) error {
	const n = 10_000
	in, requests := make([]int, n), make([]mpi.Request, n)
	took, err := median(world, func() error {
		for tag := 0; tag < n && world.Rank() == 0; tag++ {
			requests[tag] = mpi.Irecv(world, in[tag:tag+1], 1, tag)
		}
		err := world.Barrier()
		for tag := n - 1; tag >= 0 && world.Rank() == 1 && err == nil; tag-- {
			err = mpi.Send(world, in[:1], 0, tag)
		}
		return errors.Join(err, mpi.WaitAll(requests...))
	})
	report(world, "10,000 receives posted, and matched in reverse: %.2f ms", milliseconds(took))
	return err
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// overlap has one side of a 64 MiB transfer compute for 200 ms without a call, and times its Wait.
func overlap(world *mpi.Comm) error {
	buf := make([]byte, 64<<20)
	for i := range buf {
		buf[i] = byte(i)
	}
	for _, c := range []struct {
		what      string
		start     func(*mpi.Comm, []byte, int, int) mpi.Request
		peerStart func(*mpi.Comm, []byte, int, int) mpi.Request
	}{{"receiver", mpi.Irecv[byte], mpi.Isend[byte]}, {"sender", mpi.Isend[byte], mpi.Irecv[byte]}} {
		var took [2]time.Duration
		for i, work := range []time.Duration{0, 200 * time.Millisecond} {
			var err error
			took[i], err = median(world, func() error {
				switch world.Rank() {
				case 0:
					start := time.Now()
					r := c.start(world, buf, 1, 0)
					for time.Since(start) < work { //nolint:revive // the loop is the work
					}
					return mpi.WaitAll(r)
				case 1:
					return mpi.WaitAll(c.peerStart(world, buf, 0, 0))
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
		report(world, "64 MiB: %.1f ms alone, %.1f ms in all while the %s computes for 200 ms", milliseconds(took[0]), milliseconds(took[1]), c.what)
	}
	return nil
}

// peers is the latency between ranks 0 and 1, before and after all other ranks have
// connected to both. Those sleep meanwhile.
func peers(world *mpi.Comm) error {
	color := 0
	if world.Rank() >= 2 {
		color = -1
	}
	pair, err := world.Split(color, 0)
	if err != nil {
		return err
	}
	var latency [2]time.Duration
	const trips = 20_000
	for phase := range latency {
		if pair != nil {
			if latency[phase], err = median(pair, func() error { return pingPong(pair, trips, 0) }); err != nil {
				return err
			}
		}
		if err := greetAll(world); err != nil {
			return err
		}
	}
	usec := func(d time.Duration) float64 { return d.Seconds() * 1e6 / trips / 2 }
	report(world, "8 B latency: %.3f µs, and %.3f µs with %d idle peers connected", usec(latency[0]), usec(latency[1]), world.Size()-2)
	return nil
}

func pingPong(c *mpi.Comm, trips, tag int) error {
	buf := make([]int64, 1)
	for i := range 2 * trips {
		var err error
		if i%2 == c.Rank() {
			err = mpi.Send(c, buf, 1-c.Rank(), tag)
		} else {
			_, err = mpi.Recv(c, buf, 1-c.Rank(), tag)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// greetAll has ranks 0 and 1 each exchange a message with every other rank.
func greetAll(world *mpi.Comm) error {
	var errs []error
	for peer := range world.Size() {
		if (peer < 2) != (world.Rank() < 2) {
			if world.Rank() >= 2 {
				_, err := mpi.Probe[byte](world, mpi.AnySource, 0) // a wildcard connects nobody
				errs = append(errs, err)
			}
			_, err := mpi.Sendrecv[byte](world, nil, peer, 0, nil, peer, 0)
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
