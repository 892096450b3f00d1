package mpi

import (
	"context"
	"time"

	"github.com/rankwire/rankwire/internal/rank/exposed"
)

const (
	eagerTries   = 100
	maxLockPause = 500 * time.Microsecond
	// Readers are not known by name. So after a death, waiting this long for them is an error.
	readerPatience = 500 * time.Millisecond
	// A writer that has not come for a free lock in this time has probably given up.
	writerPatience = 20 * maxLockPause
)

func (w *window) lock(ctx context.Context, name string, rank int, mode exposed.Mode) error {
	start := time.Now()
	lastHeld := start
	for tries, ask := 0, mode; rank != ProcNull; tries++ {
		var holder [1]int32
		if err := w.access(name, rank, 0, 0, &order{verb: tryLock, mode: ask, result: bytesOf(holder[:])}); err != nil {
			return err
		}
		if holder[0] == exposed.Acquired {
			w.targets[rank].held.Add(weight(mode))
			break
		}
		now := time.Now()
		if holder[0] != exposed.Reserved {
			ask, lastHeld = mode, now
		} else if now.Sub(lastHeld) > writerPatience || ctx.Err() != nil {
			ask = exposed.Intrude // or readers with short deadlines would never get a free lock
			continue
		}
		if err := w.reasonToGiveUp(ctx, int(holder[0]), now.Sub(start)); err != nil {
			return w.failOn(name, rank, err)
		}
		if tries > eagerTries {
			time.Sleep(min(time.Duration(tries-eagerTries)*time.Microsecond, maxLockPause))
		}
	}
	return nil
}

func weight(mode exposed.Mode) int32 {
	if mode == exposed.Write {
		return -1
	}
	return 1
}

func (w *window) reasonToGiveUp(ctx context.Context, holder int, waited time.Duration) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case holder >= 0:
		return w.c.pml.Lost(holder)
	case holder == exposed.Shared && waited > readerPatience:
		return w.c.pml.Lost(AnySource)
	}
	return nil
}

func (w *window) unlock(rank int) error {
	o := order{verb: unlock}
	for uint(rank) < uint(len(w.targets)) {
		held := w.targets[rank].held.Load()
		if held == 0 {
			return w.failOn("Unlock", rank, invalid("this rank holds no lock there"))
		}
		if o.mode = exposed.Read; held < 0 {
			o.mode = exposed.Write
		}
		if w.targets[rank].held.CompareAndSwap(held, held-weight(o.mode)) {
			break
		}
	}
	return w.access("Unlock", rank, 0, 0, &o)
}
