//go:build ucx && cgo && linux && !portable

package ucx

import (
	"fmt"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/ucx/internal/ucp"
	"github.com/rankwire/rankwire/btl/ucx/internal/wire"
)

func (l *lane) Get(dst, key []byte, offset int, op btl.Op) error {
	return l.transfer(ucp.Get, dst, key, offset, op)
}

func (l *lane) Put(src, key []byte, offset int, op btl.Op) error {
	return l.transfer(ucp.Put, src, key, offset, op)
}

// transfer checks the bounds here, since UCX checks none where it emulates RDMA,
// and a device would answer by breaking the connection.
func (l *lane) transfer(way ucp.Direction, local, key []byte, offset int, op btl.Op) error {
	m := l.m
	pieces, start, length, err := wire.ParseKey(key, m.pieces[:0])
	switch {
	case l.closed():
		return btl.ErrClosed
	case len(local) > maxRDMA:
		return fmt.Errorf("ucx: a transfer of %d bytes is %w of %d", len(local), btl.ErrTooLarge, maxRDMA)
	case err != nil:
		return fmt.Errorf("ucx: %w: %w", btl.ErrBounds, err)
	case offset < 0 || uint64(offset)+uint64(len(local)) > length:
		return fmt.Errorf("ucx: %d bytes at %d of %d: %w", len(local), offset, length, btl.ErrBounds)
	}
	m.pieces = pieces
	l.transfers++
	if way == ucp.Get && m.pulls && l.link.ownsWorker() && len(local) >= minPull {
		l.pull(local, start+uint64(offset), op)
		return nil
	}

	t := pending{purpose: transferring, link: l.link, lane: l, op: op, keys: m.keyList()}
	id, scope, at, end := m.lastID+1, l.link.worker.Scope, start+uint64(offset), start
	for _, p := range pieces {
		if end += p.Length; at >= end || len(local) == 0 {
			continue
		}
		if len(p.Keys[scope]) == 0 {
			t.err = fmt.Errorf("%w: %w", btl.ErrBounds, wire.ErrMalformed)
			break
		}
		var remote ucp.Key
		if remote, t.err = m.ucp.UnpackKey(l.link.ep, p.Keys[scope]); t.err != nil {
			break
		}
		t.keys = append(t.keys, remote)
		for ; at < end && len(local) > 0; t.parts++ {
			c, part := m.front(local[:min(uint64(len(local)), end-at)])
			m.ucp.Transfer(l.link.ep, scope, way, part, c.region, at, remote, id)
			at, local = at+uint64(len(part)), local[len(part):]
		}
	}
	if way == ucp.Put || t.parts == 0 {
		m.ucp.Flush(l.link.ep, id)
		t.parts++
	}
	m.track(t)
	return nil
}

// keyList returns an empty list, which destroyKeys takes back.
func (m *module) keyList() (keys []ucp.Key) {
	if n := len(m.keyLists) - 1; n >= 0 {
		keys, m.keyLists = m.keyLists[n], m.keyLists[:n]
	}
	return keys
}

func (m *module) destroyKeys(p *pending) {
	for _, key := range p.keys {
		m.ucp.DestroyKey(key)
	}
	if p.keys != nil {
		m.keyLists, p.keys = append(m.keyLists, p.keys[:0]), nil
	}
}

func (l *lane) transferred(op btl.Op, err error) {
	if err != nil && l.closed() {
		err = fmt.Errorf("ucx: %w: %w", btl.ErrClosed, err)
	} else if err != nil {
		err = fmt.Errorf("ucx: %w", err)
	}
	l.transfers--
	l.handler.Done(op, err)
	if l.link.err == nil {
		l.sayBye()
	}
}
