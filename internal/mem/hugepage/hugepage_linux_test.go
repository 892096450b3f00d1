package hugepage

import (
	"bytes"
	"testing"

	"github.com/rankwire/rankwire/internal/mem/bulk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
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
