package pml_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/rankwire/rankwire/pml"
)

// A script is a round of calls that wait, and so take the fast paths. All ranks follow
// one list of acts, each between two of them, so no act can wait for a later one.

// act is some messages that one rank sends, with the tags 0, 1, 2...
type act struct {
	from, to int // modulo the number of ranks
	messages [][]byte
	calls    int
}

// The calls that an act is made of.
const (
	blocking = iota
	synchronous
	persistent
	probed
	grown
	exchanged
	shuffled // all are posted, in any order, before any is waited for
	late     // all are sent before any is received, in any order
	kindsOfCall
)

func randomScript(w *world) func(*member) {
	acts := make([]act, 1+w.IntN(12))
	for i := range acts {
		a := &acts[i]
		a.from, a.to, a.calls = w.IntN(60), w.IntN(60), w.IntN(kindsOfCall)
		count, size := pick(w.Rand, 1, 3, 30), pick(w.Rand, 0, 8, 100, 2500, 5000)
		if w.IntN(40) == 0 {
			count, size = 200, 4000 // enough for the tuner to probe, settle, and probe again
		}
		for range count {
			a.messages = append(a.messages, make([]byte, size-w.IntN(size/8+1)))
			w.scribble(a.messages[len(a.messages)-1])
		}
	}
	return func(m *member) {
		for _, a := range acts {
			from, to := a.from%len(m.ids), a.to%len(m.ids)
			var err error
			switch m.quiet = 0; {
			case from == to:
			case m.place == from:
				err = m.excuse(to, a.send(m, to))
			case m.place == to:
				err = m.excuse(from, a.receive(m, from))
			}
			if err != nil {
				w.failf("rank %d: calls of kind %d: %v", m.id, a.calls, err)
			}
		}
	}
}

// excuse drops the error of a call whose peer has died.
func (m *member) excuse(peer int, err error) error {
	if errors.Is(err, pml.ErrPeerLost) && m.w.ranks[m.ids[peer]].dead && !errors.Is(err, errDamaged) {
		return nil
	}
	return err
}

var errDamaged = errors.New("a message is damaged or out of order")

func (a *act) send(m *member, to int) error {
	ctx, errs := context.Background(), []error{}
	var started []pml.Handle
	for tag, data := range a.messages {
		switch buf := bytesBuffer(data...); a.calls {
		case persistent:
			h := m.comm.SendInit(buf, to, tag)
			errs = append(errs, m.engine.Start(h), m.waitAll(h), m.engine.Free(h))
		case exchanged:
			errs = append(errs, a.exchange(m, to, tag))
		case late:
			started = append(started, m.comm.Isend(buf, to, tag, false))
		default:
			errs = append(errs, m.comm.Send(ctx, buf, to, tag, a.calls == synchronous))
		}
	}
	return errors.Join(append(errs, m.waitAll(started...))...)
}

func (m *member) waitAll(handles ...pml.Handle) (all error) {
	for len(handles) > 0 {
		i, err := m.engine.WaitAll(context.Background(), handles)
		all, handles = errors.Join(all, err), handles[min(i+1, len(handles)):]
	}
	return all
}

func (a *act) room(tag int) *pml.Buffer {
	return bytesBuffer(make([]byte, len(a.messages[tag])+tag%2)...)
}

func (a *act) verify(tag int, buf *pml.Buffer, status pml.Status, err error) error {
	if err == nil && (status.Tag != tag || !bytes.Equal(buf.Data[:status.Count], a.messages[tag])) {
		return errDamaged
	}
	return err
}

func (a *act) exchange(m *member, peer, tag int) error {
	in := a.room(tag)
	status, err := m.comm.Sendrecv(context.Background(), bytesBuffer(a.messages[tag]...), peer, tag, in, peer, tag)
	return a.verify(tag, in, status, err)
}

func (a *act) receive(m *member, from int) (all error) {
	tags := m.w.Perm(len(a.messages))
	if a.calls != shuffled && a.calls != late {
		slices.Sort(tags)
	}
	bufs, handles := make([]*pml.Buffer, len(tags)), make([]pml.Handle, len(tags))
	for _, tag := range tags {
		if bufs[tag] = a.room(tag); a.calls == shuffled {
			handles[tag] = m.comm.Irecv(bufs[tag], from, tag)
		}
	}
	for _, tag := range tags {
		if a.calls == exchanged {
			all = errors.Join(all, a.exchange(m, from, tag))
			continue
		}
		status, err := a.receiveOne(m, bufs[tag], handles[tag], from, tag)
		all = errors.Join(all, a.verify(tag, bufs[tag], status, err))
	}
	return all
}

func (a *act) receiveOne(m *member, buf *pml.Buffer, posted pml.Handle, from, tag int) (pml.Status, error) {
	ctx := context.Background()
	switch a.calls {
	case shuffled:
		return m.engine.Wait(ctx, posted)
	case persistent:
		h := m.comm.RecvInit(buf, from, pml.AnyTag)
		startErr := m.engine.Start(h)
		status, err := m.engine.Wait(ctx, h)
		return status, errors.Join(startErr, err, m.engine.Free(h))
	case grown:
		buf.Data = buf.Data[:len(buf.Data)/2]
		return m.comm.RecvGrow(ctx, buf, from, tag, func(size int) []byte {
			buf.Data = make([]byte, size)
			return buf.Data
		})
	case probed:
		status, found, err := m.comm.Iprobe(bytesBuffer(), from, pml.AnyTag)
		if !found {
			status, err = m.comm.Probe(ctx, bytesBuffer(), from, pml.AnyTag)
		}
		if err != nil || status.Tag != tag || status.Count != len(a.messages[tag]) {
			return status, cmp.Or(err, errDamaged)
		}
	}
	return m.comm.Recv(ctx, buf, from, tag)
}

// observer is told of a rank's calls, in all of which a strict engine must find nothing wrong.
type observer struct{ w *world }

func (observer) String() string          { return "a call" }
func (observer) Started(pml.Operation)   {}
func (observer) Ended(pml.Operation)     {}
func (observer) Delivered(pml.Operation) {}
func (observer) Leave(bool)              {}

func (o observer) Fault(op pml.Operation, what string) { o.w.failf("%+v: %s", op, what) }
