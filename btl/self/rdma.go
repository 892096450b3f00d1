package self

import (
	"encoding/binary"
	"sync"

	"github.com/rankwire/rankwire/btl"
)

// keySize is that of a key: a region's number, which is never used twice.
const keySize = 8

// memory is a module's registered regions.
type memory struct {
	// Peers hold mu for reading while they copy, so that no copy outlasts its region.
	mu      sync.RWMutex
	regions map[btl.Region][]byte
	last    btl.Region
}

func (m *memory) Register(buf, key []byte) (btl.Region, []byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.regions == nil {
		m.regions = map[btl.Region][]byte{}
	}
	m.last++
	m.regions[m.last] = buf
	return m.last, binary.LittleEndian.AppendUint64(key, uint64(m.last)), nil
}

func (m *memory) Deregister(region btl.Region) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.regions, region)
}

func (m *memory) deregisterAll() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.regions = nil
}

// window returns n bytes at offset in the key's region, if it has them. mu is held.
func (m *memory) window(key []byte, offset, n int) ([]byte, bool) {
	if len(key) != keySize {
		return nil, false
	}
	buf, ok := m.regions[btl.Region(binary.LittleEndian.Uint64(key))]
	if !ok || offset < 0 || offset > len(buf)-n {
		return nil, false
	}
	return buf[offset : offset+n], true
}

func (ep *endpoint) Get(dst, key []byte, offset int, op btl.Op) error {
	return ep.transfer(dst, key, offset, op, func(local, remote []byte) { copy(local, remote) })
}

func (ep *endpoint) Put(src, key []byte, offset int, op btl.Op) error {
	return ep.transfer(src, key, offset, op, func(local, remote []byte) { copy(remote, local) })
}

func (ep *endpoint) transfer(local, key []byte, offset int, op btl.Op, move func(local, remote []byte)) error {
	target := &ep.far.owner.memory
	target.mu.RLock()
	defer target.mu.RUnlock()
	remote, ok := target.window(key, offset, len(local))
	switch {
	case ep.ended.Load():
		return btl.ErrClosed
	case len(local) > ep.owner.limits.MaxRDMA:
		return btl.ErrTooLarge
	case !ok:
		return btl.ErrBounds
	}
	move(local, remote)
	if !ep.owner.inbox.post(event{kind: done, ep: ep, op: op}) {
		return btl.ErrClosed // the peer closed during the copy, and Done may not follow Lost
	}
	return nil
}
