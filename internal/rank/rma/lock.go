package rma

import (
	"context"
	"time"

	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/pml"
)

const (
	eagerTries   = 100
	maxLockPause = 500 * time.Microsecond
	// Readers are not known by name. So after a death, waiting this long for them is an error.
	readerPatience = 500 * time.Millisecond
	// ticketAfter is long enough that brief contention need not pass the lock round in turn, which is slow.
	ticketAfter = time.Millisecond
)

// Lock waits for the lock of a rank's part. The context is not nil.
func (w *Window) Lock(ctx context.Context, rank int, mode LockMode) error {
	var reply [lockReplySize]byte
	a, start := access{opcode: tryLock, mode: mode, result: reply[:], ctx: ctx}, time.Now()
	for tries := 0; rank != pml.ProcNull; tries++ {
		if err := w.do(rank, 0, 0, &a); err != nil {
			return err
		}
		holder, ticket := readLockReply(reply[:])
		if holder == acquired {
			w.targets[rank].held.Add(weight(mode))
			break
		}
		waited := time.Since(start)
		if err := w.reasonToGiveUp(ctx, holder, waited); err != nil {
			w.undoTry(ctx, rank, mode, reply[:])
			return err
		}
		if a.ticket = ticket; ticket == noTicket && waited > ticketAfter {
			a.ticket = drawTicket
		}
		if tries > eagerTries {
			time.Sleep(min(time.Duration(tries-eagerTries)*time.Microsecond, maxLockPause))
		}
	}
	return nil
}

const lockReplySize = 8

func readLockReply(reply []byte) (holder int, ticket uint32) {
	return int(int32(le.Uint32(reply))), le.Uint32(reply[4:])
}

// undoTry gives up the lock or the claim that a try has gained. It fails only if the window has.
func (w *Window) undoTry(ctx context.Context, rank int, mode LockMode, reply []byte) {
	if holder, ticket := readLockReply(reply); holder == acquired {
		_ = w.do(rank, 0, 0, &access{opcode: unlock, mode: mode, ctx: ctx})
	} else if ticket != noTicket {
		_ = w.do(rank, 0, 0, &access{opcode: tryLock, mode: withdraw, ticket: ticket, result: reply, ctx: ctx})
	}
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
