package btltest

import (
	"bytes"
	"cmp"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/rankwire/rankwire/btl"
)

// rank stands in for the engine. It records a module's events, and fails the test
// on any that the contract forbids.
type rank struct {
	btl.Module
	t       *testing.T
	name    btl.Name
	address []byte
	woken   chan struct{}
	inside  atomic.Bool // Poll or Close is running
	closed  bool

	alert  btl.Alert // if not 0, the rank sleeps whenever Arm lets it
	asleep bool      // not to be polled before a Wake

	lanes       []*lane
	unreachable []error
	onConnected func(*lane)
}

func (r *rank) wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

func (r *rank) poll() bool {
	r.inside.Store(true)
	defer r.inside.Store(false)
	return r.Poll(r)
}

// step polls once, unless the rank sleeps, and reports whether anything happened.
func (r *rank) step() bool {
	if r.closed || r.asleep && len(r.woken) == 0 {
		return false
	}
	if r.asleep {
		r.asleep = false
		r.Disarm()
	}
	progress := r.poll()
	if r.alert != 0 {
		r.sleep(r.alert)
	}
	return progress
}

// sleep arms the module. From now on it is polled only when it asks for that.
func (r *rank) sleep(on btl.Alert) {
	select {
	case <-r.woken: // an old Wake must not stand in for the one that Arm promises
	default:
	}
	r.alert, r.asleep = on, r.Arm(on)
}

// lanesTo returns the lanes to a peer that are not lost.
func (r *rank) lanesTo(peer btl.Name) (lanes []*lane) {
	for _, l := range r.lanes {
		if l.peer == peer && l.lost == nil {
			lanes = append(lanes, l)
		}
	}
	return lanes
}

func (r *rank) called(callback string) {
	if !r.inside.Load() {
		r.t.Errorf("%v: %s was called outside Poll and Close", r.name, callback)
	}
}

func (r *rank) Connected(peer btl.Name, ep btl.Endpoint) btl.Handler {
	r.called("Connected")
	l := &lane{Endpoint: ep, rank: r, peer: peer, pending: map[btl.Op]bool{}, results: map[btl.Op]error{}}
	r.lanes = append(r.lanes, l)
	if r.onConnected != nil {
		r.onConnected(l)
	}
	return l
}

func (r *rank) Unreachable(peer btl.Name, err error) {
	r.called("Unreachable")
	if err == nil {
		r.t.Errorf("%v: Unreachable(%v) has no error", r.name, peer)
	}
	r.unreachable = append(r.unreachable, err)
}

// lane is an endpoint and its handler.
type lane struct {
	btl.Endpoint
	rank *rank
	peer btl.Name

	frames  [][]byte
	busy    bool // between ErrBusy and Writable
	lastOp  btl.Op
	pending map[btl.Op]bool
	results map[btl.Op]error
	lost    error

	onFrame    func([]byte) // takes the place of frames
	onWritable func()
	onDone     func()
}

func (l *lane) trySend(frame []byte, flags btl.Flags) error {
	buf, err := l.Reserve(len(frame))
	if err != nil {
		l.busy = l.busy || errors.Is(err, btl.ErrBusy)
		return err
	}
	if len(buf) != len(frame) {
		l.rank.t.Errorf("Reserve(%d) returned %d bytes", len(frame), len(buf))
	}
	copy(buf, frame)
	l.Commit(flags)
	return nil
}

// echo makes the lane send every frame back, from inside its callbacks.
func (l *lane) echo() {
	var queue [][]byte
	l.onWritable = func() {
		for len(queue) > 0 && !l.busy && l.trySend(queue[0], 0) == nil {
			queue = queue[1:]
		}
	}
	l.onFrame = func(frame []byte) {
		// Pass the borrowed bytes if possible: they must outlast a Reserve.
		if len(queue) > 0 || l.trySend(frame, 0) != nil {
			queue = append(queue, bytes.Clone(frame))
		}
	}
}

func (l *lane) called(callback string) {
	l.rank.called(callback)
	if l.lost != nil {
		l.rank.t.Errorf("%v: %s was called after Lost", l.rank.name, callback)
	}
}

// Frame has enough now and then, after which the rest must still come.
func (l *lane) Frame(frame []byte) (enough bool) {
	l.called("Frame")
	if l.onFrame != nil {
		l.onFrame(frame)
	} else {
		l.frames = append(l.frames, bytes.Clone(frame))
	}
	return len(frame)%3 == 1
}

func (l *lane) Done(op btl.Op, err error) {
	l.called("Done")
	if !l.pending[op] {
		l.rank.t.Errorf("%v: Done(%#x, %v) ends no operation in flight", l.rank.name, op, err)
	}
	delete(l.pending, op)
	l.results[op] = err
	if l.onDone != nil {
		l.onDone()
	}
}

func (l *lane) Writable() {
	l.called("Writable")
	l.busy = false
	if l.onWritable != nil {
		l.onWritable()
	}
}

func (l *lane) Lost(err error) {
	l.called("Lost")
	if err == nil {
		l.rank.t.Errorf("%v: Lost has no error", l.rank.name)
	}
	if len(l.pending) > 0 {
		l.rank.t.Errorf("%v: Lost came before Done for %d operations", l.rank.name, len(l.pending))
	}
	l.lost = cmp.Or(err, btl.ErrClosed)
}
