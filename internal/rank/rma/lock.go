package rma

import (
	"context"
	"encoding/binary"
	"time"

	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/pml"
)

const (
	eagerTries   = 100
	maxLockPause = 500 * time.Microsecond
	// Readers are not known by name. So after a death, waiting this long for them is an error.
	readerPatience = 500 * time.Millisecond
	// A writer that has not come for a free lock in this time has probably given up.
	writerPatience = 20 * maxLockPause
)

// Lock waits for the lock of a rank's part. The context is not nil.
func (w *Window) Lock(ctx context.Context, rank int, mode LockMode) error {
	start := time.Now()
	lastHeld := start
	for tries, attempt := 0, mode; rank != pml.ProcNull; tries++ {
		var reply [4]byte
		if err := w.do(rank, 0, 0, &access{opcode: tryLock, mode: attempt, result: reply[:]}); err != nil {
			return err
		}
		holder := int(int32(binary.NativeEndian.Uint32(reply[:])))
		if holder == acquired {
			w.targets[rank].held.Add(weight(mode))
			break
		}
		now := time.Now()
		if holder != reserved {
			attempt, lastHeld = mode, now
		} else if now.Sub(lastHeld) > writerPatience || ctx.Err() != nil {
			attempt = barge // or readers with short deadlines would never get a free lock
			continue
		}
		if err := w.reasonToGiveUp(ctx, holder, now.Sub(start)); err != nil {
			return err
		}
		if tries > eagerTries {
			time.Sleep(min(time.Duration(tries-eagerTries)*time.Microsecond, maxLockPause))
		}
	}
	return nil
}

func weight(mode LockMode) int32 {
	if mode == Write {
		return -1
	}
	return 1
}

func (w *Window) reasonToGiveUp(ctx context.Context, holder int, waited time.Duration) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case holder >= 0:
		return w.c.PML.Lost(holder)
	case holder == shared && waited > readerPatience:
		return w.c.PML.Lost(pml.AnySource)
	}
	return nil
}

// Unlock is Flush, and then gives up a lock.
func (w *Window) Unlock(rank int) error {
	a := access{opcode: unlock}
	for uint(rank) < uint(len(w.targets)) {
		held := w.targets[rank].held.Load()
		if held == 0 {
			return comm.Invalid("this rank holds no lock there")
		}
		if a.mode = Read; held < 0 {
			a.mode = Write
		}
		if w.targets[rank].held.CompareAndSwap(held, held-weight(a.mode)) {
			break
		}
	}
	return w.do(rank, 0, 0, &a)
}
