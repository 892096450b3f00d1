//go:build ucx && cgo && linux && !portable

package ucx

import (
	"bytes"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/ucx/internal/ucp"
)

const testChunk = 64 << 10

var errRefused = errors.New("refused")

// ledger passes registrations on to UCX, and keeps count of them.
type ledger struct {
	mapper
	t      *testing.T
	before func(data []byte) error

	mu   sync.Mutex
	live map[ucp.Region]bool
	maps int
}

func audit(t *testing.T, s *side) *ledger {
	l := &ledger{mapper: s.mapper, t: t, before: func([]byte) error { return nil }, live: map[ucp.Region]bool{}}
	s.mapper, s.chunkSize = l, testChunk
	return l
}

func (l *ledger) Map(data []byte) (region ucp.Region, keys [ucp.Scopes][]byte, err error) {
	if err = l.before(data); err == nil {
		region, keys, err = l.mapper.Map(data)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.live[region] = true
		l.maps++
	}
	return region, keys, err
}

func (l *ledger) Unmap(region ucp.Region) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if assert.True(l.t, l.live[region], "released twice, or never registered") {
		delete(l.live, region)
		l.mapper.Unmap(region)
	}
}

// mapped returns memory that does not move, with a pattern in it.
func mapped(t *testing.T, n int) btl.Segment {
	data, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(data)) })
	for i := range data {
		data[i] = byte(i>>16 + i>>8 + i*7)
	}
	return btl.Segment{Data: data, FD: -1}
}

// move registers remote on b, and runs one transfer from a.
func move(t *testing.T, a, b *side, verb func(*lane, []byte, []byte, int, btl.Op) error, local, remote []byte, offset int) {
	region, key, err := b.Register(remote, nil)
	require.NoError(t, err)
	require.LessOrEqual(t, len(key), btl.MaxKey)
	a.results = nil
	require.NoError(t, verb(a.lane, local, key, offset, 0))
	until(t, func() bool { return len(a.results) > 0 }, a, b)
	require.Equal(t, []error{nil}, a.results)
	b.Deregister(region)
	require.True(t, bytes.Equal(local, remote[offset:][:len(local)]), "the two sides differ")
}

func TestFailedChunkReleasesExactlyTheOthersOnce(t *testing.T) {
	const chunks = 9
	for name, failing := range map[string]int{"First": 0, "Middle": chunks / 2, "Last": chunks - 1} {
		t.Run(name, func(t *testing.T) {
			s, segment := newSide(t, 0, localTraits()), mapped(t, chunks*testChunk-100)
			l := audit(t, s)
			// The failure waits for a chunk to be under way beside it, which shows that they run in parallel.
			neighbour := make(chan struct{})
			started := sync.OnceFunc(func() { close(neighbour) })
			l.before = func(data []byte) error {
				if &data[0] != &segment.Data[failing*testChunk] {
					started()
					return nil
				}
				<-neighbour
				return errRefused
			}
			require.ErrorIs(t, s.Keep(segment), errRefused)
			assert.GreaterOrEqual(t, l.maps, 1)
			assert.Empty(t, l.live)
			s.Forget(segment)

			l.before = func([]byte) error { return nil }
			require.NoError(t, s.Keep(segment))
			assert.Len(t, l.live, chunks)
			require.NoError(t, s.Close())
			assert.Empty(t, l.live)
			s.Forget(segment)
			require.ErrorIs(t, s.Keep(segment), btl.ErrClosed)
		})
	}
}

func TestOnlyKeptMemoryStaysRegistered(t *testing.T) {
	a, b := connectedPair(t)
	l, whole, local := audit(t, b), mapped(t, 3*testChunk).Data, mapped(t, testChunk).Data
	segment := btl.Segment{Data: whole[testChunk : 2*testChunk]}
	require.NoError(t, b.Keep(segment))
	registrations := func(remote []byte) int {
		before := l.maps
		for range 2 {
			clear(local)
			move(t, a, b, (*lane).Get, local[:len(remote)], remote, 0)
		}
		return l.maps - before
	}
	assert.Equal(t, 0, registrations(segment.Data))
	assert.Equal(t, 0, registrations(segment.Data[5:99]))
	assert.Equal(t, 2, registrations(whole[testChunk-1:][:2]), "across its start")
	assert.Equal(t, 2, registrations(whole[2*testChunk-1:][:2]), "across its end")
	b.Forget(btl.Segment{Data: whole[:testChunk]})
	b.Forget(btl.Segment{Data: whole[2*testChunk:]})
	assert.Len(t, l.live, 1)
	b.Forget(segment)
	assert.Equal(t, 2, registrations(segment.Data))
	assert.Empty(t, l.live)
}

func TestTransfersCrossTheChunksOfBothSides(t *testing.T) {
	a, b := connectedPair(t)
	audit(t, a)
	l, near, far := audit(t, b), mapped(t, 4*testChunk), mapped(t, 50*testChunk)
	require.NoError(t, errors.Join(a.Keep(near), b.Keep(far)))
	local := near.Data[1000:][:3*testChunk]
	move(t, a, b, (*lane).Get, local, far.Data[77:][:5*testChunk], testChunk+3)
	move(t, a, b, (*lane).Put, local, far.Data[77:][:5*testChunk], 9)
	assert.Equal(t, 50, l.maps)

	move(t, a, b, (*lane).Get, local, far.Data, 40*testChunk+1)
	assert.Equal(t, 51, l.maps, "a key has no room for all the chunks")
}

// Go returns pages in this way. A cached registration would go on reading the old ones.
func TestPagesReplacedBehindLibcAreNotStale(t *testing.T) {
	a, b := connectedPair(t)
	local, remote := mapped(t, 1<<20).Data, mapped(t, 1<<20).Data
	for round := range byte(3) {
		require.NoError(t, errors.Join(unix.Madvise(local, unix.MADV_DONTNEED), unix.Madvise(remote, unix.MADV_DONTNEED)))
		copy(remote, bytes.Repeat([]byte{round + 1}, len(remote)))
		move(t, a, b, (*lane).Get, local, remote, 0)
	}
}

func TestKeepRunsBesideTransfers(t *testing.T) {
	a, b := connectedPair(t)
	audit(t, b)
	local, remote := mapped(t, testChunk).Data, mapped(t, testChunk).Data
	var keepers sync.WaitGroup
	for range 8 {
		segment := mapped(t, 4*testChunk)
		keepers.Go(func() { assert.NoError(t, b.Keep(segment)) })
		clear(local)
		move(t, a, b, (*lane).Get, local, remote, 0)
	}
	keepers.Wait()
	assert.Len(t, b.kept, 8*4)
}
