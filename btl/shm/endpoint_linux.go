//go:build !portable

package shm

import (
	"encoding/binary"
	"fmt"

	"github.com/rankwire/rankwire/btl"
	"golang.org/x/sys/unix"
)

// endpoint is a mapped peer. Once it is posted, only the engine's calls change it.
type endpoint struct {
	in      reader
	out     writer
	handler btl.Handler
	limits  btl.Limits
	closed  bool
	active  bool // a frame came since the last sweep
	blocked bool
	wanted  int // the size that was refused

	peerMailbox  *mailbox
	peerBit      uint64 // our bit in the peer's news
	peerDoorbell int
	bit          uint32 // the peer's bit in ours

	routers [sizeClasses]router
	reads   [sizeClasses][routes]timings

	m        *module
	peer     btl.Name
	pid      int
	mappings [2][]byte

	views     map[lasting][]byte // of the peer's lasting segments; nil where mapping failed
	forgotten uint64             // the peer's count when the views were last dropped
}

func (ep *endpoint) Limits() btl.Limits { return ep.limits }

func (ep *endpoint) refuse(n int) error {
	switch {
	case ep.closed:
		return btl.ErrClosed
	case n < 0 || n > ep.limits.MaxPayload:
		return fmt.Errorf("shm: a frame of %d bytes is %w of %d", n, btl.ErrTooLarge, ep.limits.MaxPayload)
	case !ep.blocked:
		ep.blocked = true
		ep.m.blocked = append(ep.m.blocked, ep)
	}
	ep.wanted = n
	ep.wakePeer()
	if ep.m.armed && !ep.starve() {
		ep.m.cfg.Wake()
	}
	return btl.ErrBusy
}

// starve asks the reader for a wake-up when there is room, and reports false if there is already.
func (ep *endpoint) starve() bool {
	ep.out.starved.Store(1)
	return !ep.out.fits(ep.wanted)
}

// announce tells a peer that is not polling this ring of a frame.
func (ep *endpoint) announce(flags btl.Flags) {
	if ep.out.cold.Load() != 0 {
		ep.peerMailbox.news.Or(ep.peerBit)
	}
	if alert := btl.Alert(ep.peerMailbox.alert.Load()); alert == btl.OnAny || alert != 0 && flags&btl.Urgent != 0 {
		ep.wakePeer()
	}
}

// wakePeer rings the doorbell of an armed peer. Of many writers, only the first pays for it.
func (ep *endpoint) wakePeer() {
	if ep.peerMailbox.alert.Load() != 0 && ep.peerMailbox.alert.Swap(0) != 0 {
		// A non-blocking eventfd only refuses when it has been rung already.
		_, _ = unix.Write(ep.peerDoorbell, binary.NativeEndian.AppendUint64(make([]byte, 0, 8), 1))
	}
}

// cool reports whether an idle ring could be taken off the hot list.
func (ep *endpoint) cool() bool {
	if ep.active {
		ep.active = false
		return false
	}
	ep.in.cold.Store(1)
	if !ep.in.empty() {
		ep.in.cold.Store(0)
		return false
	}
	return true
}

func (ep *endpoint) Close() { ep.fail(btl.ErrClosed) }

func (ep *endpoint) damaged(frame uint64) {
	ep.fail(fmt.Errorf("shm: the ring is damaged: it holds a frame of %d bytes", frame))
}

func (ep *endpoint) fail(err error) {
	ep.closed = true
	ep.m.connector.ask(order{peer: ep.peer, hangUp: ep, why: err})
}

func (ep *endpoint) release() {
	ep.dropViews()
	unmap(ep.mappings[:]...)
	closeFDs(ep.peerDoorbell)
}
