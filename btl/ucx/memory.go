//go:build ucx && cgo && linux && !portable

package ucx

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/ucx/internal/ucp"
	"github.com/rankwire/rankwire/btl/ucx/internal/wire"
	"github.com/rankwire/rankwire/internal/mem/bulk"
	"github.com/rankwire/rankwire/internal/mem/hugepage"
)

const defaultChunkSize = 1 << 30

// mapper is the part of ucp.Library that registers memory.
type mapper interface {
	Map(data []byte) (ucp.Region, [ucp.Scopes][]byte, error)
	Unmap(ucp.Region)
}

// memory registers buffers. Only segments given to Keep stay registered: Go may
// return any other page to the kernel, and a device would go on using the old one.
type memory struct {
	mapper    mapper
	chunkSize int
	pins      bool // registering faults every page in
	open      map[ucp.Region]struct{}
	huge      hugepage.Mover

	keeping sync.RWMutex // read-held by each Keep, for unmapAll to wait on
	closed  bool
	mu      sync.Mutex
	kept    []chunk // by address
}

// chunk is a part of a kept segment.
type chunk struct {
	start, end uint64
	region     ucp.Region
	keys       [ucp.Scopes][]byte
}

func newMemory(mapper mapper, pins bool) *memory {
	return &memory{mapper: mapper, chunkSize: defaultChunkSize, pins: pins, open: map[ucp.Region]struct{}{}}
}

func (m *memory) Register(buf, key []byte) (btl.Region, []byte, error) {
	if m.closed {
		return 0, key, btl.ErrClosed
	}
	head := wire.StartKey(key, bulk.Address(buf))
	if whole, ok := m.appendKept(head, buf); ok && len(whole)-len(key) <= btl.MaxKey {
		return 0, whole, nil
	}
	m.huge.Note(buf)
	region, keys, err := m.mapper.Map(buf)
	if err != nil {
		return 0, key, registrationError(len(buf), err)
	}
	whole := wire.AppendPiece(head, wire.Piece{Length: uint64(len(buf)), Keys: keys})
	if n := len(whole) - len(key); n > btl.MaxKey {
		m.mapper.Unmap(region)
		return 0, key, fmt.Errorf("ucx: a key takes %d bytes, and the most is %d: name fewer devices in UCX_NET_DEVICES", n, btl.MaxKey)
	}
	m.open[region] = struct{}{}
	return btl.Region(region), whole, nil
}

func registrationError(size int, err error) error {
	return fmt.Errorf("ucx: cannot register %d bytes (is ulimit -l too low?): %w", size, err)
}

func (m *memory) Deregister(r btl.Region) {
	if _, ok := m.open[ucp.Region(r)]; ok {
		delete(m.open, ucp.Region(r))
		m.mapper.Unmap(ucp.Region(r))
	}
}

// search returns the index of the first chunk that ends after at. The caller holds m.mu.
func (m *memory) search(at uint64) int {
	i, _ := slices.BinarySearchFunc(m.kept, at+1, func(c chunk, end uint64) int { return cmp.Compare(c.end, end) })
	return i
}

// front returns the chunk in which buf starts, and the part of buf inside it. If
// buf does not start in kept memory, that is no chunk and all of buf.
func (m *memory) front(buf []byte) (chunk, []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	at := bulk.Address(buf)
	if i := m.search(at); i < len(m.kept) && m.kept[i].start <= at {
		return m.kept[i], buf[:min(uint64(len(buf)), m.kept[i].end-at)]
	}
	return chunk{}, buf
}

// appendKept appends the pieces of buf to key, and reports whether all of it is kept.
func (m *memory) appendKept(key, buf []byte) ([]byte, bool) {
	for len(buf) > 0 {
		c, part := m.front(buf)
		if c.region == 0 {
			return nil, false
		}
		key, buf = wire.AppendPiece(key, wire.Piece{Length: uint64(len(part)), Keys: c.keys}), buf[len(part):]
	}
	return key, true
}

func (m *memory) Keep(s btl.Segment) error {
	m.keeping.RLock()
	defer m.keeping.RUnlock()
	if m.closed {
		return btl.ErrClosed
	}
	chunks, err := m.mapChunks(slices.Collect(slices.Chunk(s.Data, m.chunkSize)))
	if err != nil {
		m.unmap(chunks)
		return registrationError(len(s.Data), err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.kept = slices.Insert(m.kept, m.search(bulk.Address(s.Data)), chunks...)
	return nil
}

// mapChunks registers in parallel, until a part fails. Chunks that failed, or were
// never tried, have no region.
func (m *memory) mapChunks(parts [][]byte) ([]chunk, error) {
	var (
		chunks  = make([]chunk, len(parts))
		errs    = make([]error, len(parts))
		next    atomic.Int64
		failed  atomic.Bool
		workers sync.WaitGroup
	)
	for range min(len(parts), max(runtime.GOMAXPROCS(0), 2)) {
		workers.Go(func() {
			for i := int(next.Add(1) - 1); i < len(parts) && !failed.Load(); i = int(next.Add(1) - 1) {
				if chunks[i], errs[i] = m.mapChunk(parts[i]); errs[i] != nil {
					failed.Store(true)
				}
			}
		})
	}
	workers.Wait()
	return chunks, cmp.Or(errs...)
}

func (m *memory) mapChunk(data []byte) (chunk, error) {
	if m.pins {
		populate(data) // the slow part, which UCX may do under a lock
	}
	region, keys, err := m.mapper.Map(data)
	if err != nil {
		return chunk{}, err
	}
	start := bulk.Address(data)
	return chunk{start: start, end: start + uint64(len(data)), region: region, keys: keys}, nil
}

func (m *memory) unmap(chunks []chunk) {
	for _, c := range chunks {
		if c.region != 0 {
			m.mapper.Unmap(c.region)
		}
	}
}

func (m *memory) Forget(s btl.Segment) {
	m.mu.Lock()
	defer m.mu.Unlock()
	start := bulk.Address(s.Data)
	from, to := m.search(start), m.search(start+uint64(len(s.Data)))
	m.unmap(m.kept[from:to])
	m.kept = slices.Delete(m.kept, from, to)
}

func (m *memory) unmapAll() {
	m.huge.Close()
	m.keeping.Lock()
	defer m.keeping.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unmap(m.kept)
	m.closed, m.kept = true, nil
	for region := range m.open {
		m.Deregister(btl.Region(region))
	}
}
