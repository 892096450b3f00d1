package monitor

import (
	"testing"

	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/stretchr/testify/assert"
)

func TestStatsCountRDMAErrorsOnlyIfThereAreAny(t *testing.T) {
	s := newStats()
	s.add(0, oob.NewTotals())
	assert.NotContains(t, s.String(), "RDMA")
	for rank := range 2 {
		s.add(rank, oob.Totals{RDMAErrors: map[string]int{"ucx": 3}})
	}
	assert.Contains(t, s.String(), "RDMA errors on ucx, whose data went in fragments instead: 6")
}
