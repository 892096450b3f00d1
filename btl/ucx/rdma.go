//go:build ucx && cgo && linux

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
	if way == ucp.Get && m.pulls && l.link.local && len(local) >= minPull {
		l.pull(local, start+uint64(offset), op)
		return nil
	}

	id, parts := m.lastID+1, 0
	at, end := start+uint64(offset), start
	for _, p := range pieces {
		for end += p.Length; at < end && len(local) > 0; parts++ {
			c, part := m.front(local[:min(uint64(len(local)), end-at)])
			m.worker.Transfer(l.link.ep, way, part, c.region, at, p.Key, id)
			at, local = at+uint64(len(part)), local[len(part):]
		}
	}
	if way == ucp.Put || parts == 0 {
		m.worker.Flush(l.link.ep, id)
		parts++
	}
	m.track(pending{purpose: transferring, parts: parts, link: l.link, lane: l, op: op})
	return nil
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
