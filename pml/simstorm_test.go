package pml_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rankwire/rankwire/pml"
)

// storm is a round in which all ranks send to each other, and cancel at random. A
// sender's tags count up, and its last message to each rank has lastTag.
type storm struct {
	w       *world
	maxSize int
	timed   int // the percentage of calls with a deadline
	revoked bool
	letters map[letter]*fate
}

const lastTag = 1000

type letter struct{ from, to, tag int }

type fate struct {
	data     []byte
	err      error // of the send
	ended    bool
	received bool
}

type pending struct {
	handle pml.Handle
	sent   *fate // nil for a receive
	buf    pml.Buffer
	source int
	result pml.Result
}

// stormer is one rank's part.
type stormer struct {
	*storm
	*member
	active   []*pending
	receives []*pending // in the order of posting
	expected []int      // the ranks whose last message is yet to come
	tags     int
	stopped  bool
}

func (s *storm) run(m *member) {
	p := &stormer{storm: s, member: m}
	for peer := range m.ids {
		p.expected = append(p.expected, peer)
	}
	for range s.w.IntN(40) {
		m.quiet = 0
		switch roll := s.w.IntN(400); {
		case roll == 0:
			s.revoked = true
			m.comm.Revoke()
		case roll < 200:
			p.tags++
			p.send(s.w.IntN(len(m.ids)), p.tags, s.w.IntN(s.maxSize+1)>>s.w.IntN(8))
		case roll < 280:
			p.receive(s.w.IntN(len(m.ids)+1) - 1)
		case len(p.active) == 0:
		case roll < 300:
			m.engine.Expire(p.active[s.w.IntN(len(p.active))].handle, s.w.IntN(4) > 0)
		case roll < 330:
			m.engine.Cancel(p.active[s.w.IntN(len(p.active))].handle)
		default:
			i := s.w.IntN(len(p.active))
			if status, done, err := m.engine.Test(context.Background(), p.active[i].handle); done {
				p.ended(i, status, err)
			}
		}
	}
	for peer := range m.ids {
		p.send(peer, lastTag, 0)
	}
	p.finish()
	p.checkOrder()
}

// strided spreads size bytes over a buffer in blocks of 3.
func strided(size int) pml.Buffer {
	return pml.Buffer{Data: make([]byte, 2*size), Layout: &pml.Layout{Block: 3, Dims: []pml.Dim{{Count: size / 3, Stride: 5}}}}
}

func contents(buf pml.Buffer, size int) []byte {
	if buf.Layout == nil {
		return bytes.Clone(buf.Data[:size])
	}
	packed := make([]byte, size)
	for i := range packed {
		packed[i] = buf.Data[i/3*5+i%3]
	}
	return packed
}

func (p *stormer) send(to, tag, size int) {
	buf := pml.Buffer{Data: make([]byte, size)}
	if size > 3 && p.w.IntN(8) == 0 {
		buf, size = strided(size), size/3*3
	}
	p.w.scribble(buf.Data)
	buf.Timed = p.w.IntN(100) < p.timed
	f := &fate{data: contents(buf, size)}
	p.letters[letter{p.id, p.ids[to], tag}] = f
	p.active = append(p.active, &pending{handle: p.comm.Isend(&buf, to, tag, p.w.IntN(5) == 0), sent: f, buf: buf})
}

func (w *world) scribble(b []byte) {
	state := w.Uint32()
	for i := range b {
		state = state*1664525 + 1013904223
		b[i] = byte(state >> 24)
	}
}

func (p *stormer) receive(from int) {
	r := &pending{buf: pml.Buffer{Data: make([]byte, p.maxSize)}, source: from}
	switch p.w.IntN(10) {
	case 0:
		r.buf = strided(p.maxSize + 3)
	case 1:
		r.buf.Data = r.buf.Data[:p.maxSize/16]
	}
	r.buf.Elem, r.buf.Timed = 1, p.w.IntN(100) < p.timed
	r.handle = p.comm.Irecv(&r.buf, from, pml.AnyTag)
	p.active, p.receives = append(p.active, r), append(p.receives, r)
}

func (p *stormer) finish() {
	for {
		p.quiet = 0
		listening := len(p.expected) > 0 && !p.stopped
		useful := func(r *pending) bool {
			return r.sent == nil && (r.source == pml.AnySource || slices.Contains(p.expected, r.source))
		}
		if listening && !slices.ContainsFunc(p.active, useful) {
			p.receive(pick(p.w.Rand, pml.AnySource, pml.AnySource, p.expected[0]))
		}
		var handles []pml.Handle
		for _, r := range p.active {
			if handles = append(handles, r.handle); r.sent == nil && !listening {
				p.engine.Cancel(r.handle)
			}
		}
		if handles == nil {
			return
		}
		p.ended(p.engine.WaitAny(context.Background(), handles))
	}
}

func (p *stormer) ended(i int, status pml.Status, err error) {
	result := pml.Result{Source: status.Source, Tag: status.Tag, Size: status.Count, Stored: status.Count, Err: err}
	if f, ok := errors.AsType[*pml.Failure](err); ok {
		result = f.Result
	}
	w, r := p.w, p.active[i]
	p.active, r.result = slices.Delete(p.active, i, i+1), result
	if _, again := p.engine.Wait(context.Background(), r.handle); !errors.Is(again, pml.ErrInvalid) {
		w.failf("rank %d: a request ended twice", p.id)
	}
	forget := func() {
		p.expected = slices.DeleteFunc(p.expected, func(peer int) bool { return peer == result.Source })
	}
	switch err := result.Err; {
	case r.sent != nil:
		r.sent.err, r.sent.ended = err, true
	case errors.Is(err, context.Canceled), errors.Is(err, pml.ErrWithdrawn):
	case errors.Is(err, pml.ErrRevoked) && p.revoked:
		p.stopped = true
	case errors.Is(err, pml.ErrPeerLost) && w.ranks[p.ids[result.Source]].dead:
		forget()
	case err != nil && !errors.Is(err, pml.ErrTruncate):
		w.failf("rank %d: a receive failed: %v", p.id, err)
	default:
		f := p.letters[letter{p.ids[result.Source], p.id, result.Tag}]
		if f == nil || f.received || len(f.data) != result.Size || (err != nil) != (result.Stored < result.Size) ||
			!bytes.Equal(f.data[:result.Stored], contents(r.buf, result.Stored)) {
			w.failf("rank %d: a message is unknown, repeated or damaged: %+v", p.id, result)
			return
		}
		if f.received = true; result.Tag == lastTag {
			forget()
		}
	}
	clear(r.buf.Data) // the buffer is the program's again
	p.returned = append(p.returned, r.buf.Data)
}

func (p *stormer) checkOrder() {
	latest := map[int]int{}
	for _, r := range p.receives {
		if got := r.result; got.Err == nil || errors.Is(got.Err, pml.ErrTruncate) {
			if got.Tag <= latest[got.Source] {
				p.w.failf("rank %d: message %d of rank %d came after %d", p.id, got.Tag, got.Source, latest[got.Source])
			}
			latest[got.Source] = got.Tag
		}
	}
}

// check compares the two sides' views, once the world is at rest.
func (s *storm) check() error {
	var errs []error
	for l, f := range s.letters {
		cancelled := errors.Is(f.err, context.Canceled)
		excused := s.w.ranks[l.from].dead || s.w.ranks[l.to].dead || s.revoked
		if cancelled && f.received || !excused && !cancelled && (!f.ended || f.err != nil || !f.received) {
			errs = append(errs, fmt.Errorf("message %+v: received: %v, and sent with %w", l, f.received, f.err))
		}
	}
	return errors.Join(errs...)
}
