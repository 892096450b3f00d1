//go:build !portable

package hugepage

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/rankwire/rankwire/internal/mem/bulk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// straddling returns a quarter of two huge pages, with a part in each.
func straddling() []byte {
	room := bytes.Repeat([]byte{1, 2, 3}, hugePage)
	edge := 2*hugePage - bulk.Address(room)%hugePage
	return room[edge-hugePage/4 : edge+hugePage/4]
}

func TestOnlyABufferThatIsCarriedOftenMovesToHugePages(t *testing.T) {
	buf, h := straddling(), &Mover{allowed: true}
	var moves []int
	for i := range 4*(firstCollapse+nextCollapse) + 1 {
		if start, end := h.count(buf); start < end {
			first := bulk.Address(buf) + hugePage/4 - hugePage
			assert.Equal(t, [2]uint64{first, first + 2*hugePage}, [2]uint64{start, end})
			moves = append(moves, i)
			h.busy.Store(false)
		}
	}
	assert.Equal(t, []int{4 * firstCollapse, 4 * (firstCollapse + nextCollapse)}, moves)

	h = new(Mover)
	for range 8 * firstCollapse {
		start, end := h.count(buf)
		require.Equal(t, start, end)
	}
}

// mapping returns so many huge pages of memory, in small ones, as a mapping of their own.
func mapping(t *testing.T, pages int) []byte {
	room, err := unix.Mmap(-1, 0, (pages+2)*hugePage, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(room)) })
	buf := room[hugePage-bulk.Address(room)%hugePage:][:pages*hugePage]
	require.NoError(t, unix.Mprotect(buf, unix.PROT_READ|unix.PROT_WRITE))
	return buf
}

// usage returns a figure of /proc/self/smaps for a mapping, in bytes.
func usage(t *testing.T, buf []byte, field string) (n int) {
	text, err := os.ReadFile("/proc/self/smaps")
	require.NoError(t, err)
	_, rest, _ := strings.Cut(string(text), fmt.Sprintf("\n%x-", bulk.Address(buf)))
	_, rest, _ = strings.Cut(rest, "\n"+field+":")
	_, err = fmt.Sscan(rest, &n)
	require.NoError(t, err)
	return n << 10
}

func TestMovesAddBoundedMemoryAndResidentBuffersStillMove(t *testing.T) {
	var h Mover
	h.Enable()
	carry := func(buf []byte) {
		for range firstCollapse + 1 {
			h.Note(buf)
		}
		h.working.Wait()
	}
	written := func() []byte {
		buf := mapping(t, 4)
		copy(buf, bytes.Repeat([]byte{1}, len(buf)))
		return buf
	}
	probe := written()
	if carry(probe); usage(t, probe, "AnonHugePages") < len(probe) {
		t.Skip("the kernel gives no huge pages")
	}

	// A buffer of zeros that is only sent has hardly any pages.
	sparse := mapping(t, 32)
	for i := 0; i < len(sparse); i += hugePage {
		sparse[i] = 1
	}
	require.Equal(t, 32, bytes.Count(sparse, []byte{1}))
	before := usage(t, sparse, "Rss")
	carry(sparse)
	assert.LessOrEqual(t, usage(t, sparse, "Rss")-before, maxGrowth)
	assert.GreaterOrEqual(t, usage(t, sparse, "AnonHugePages"), maxGrowth)

	resident := written()
	carry(resident)
	assert.Equal(t, len(resident), usage(t, resident, "AnonHugePages"))
}
