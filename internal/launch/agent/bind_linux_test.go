//go:build !portable

package agent

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/launch/control"
)

func TestBindingsOnTwoSocketsWithTwoThreadsACore(t *testing.T) {
	cores := []core{{0, []int{0, 4}}, {0, []int{1, 5}}, {1, []int{2, 6}}, {1, []int{3, 7}}}
	first, second := []int{0, 1, 4, 5}, []int{2, 3, 6, 7}
	for _, c := range []struct {
		plan control.Plan
		want []binding
	}{
		{control.Plan{BindTo: "core"}, []binding{{[]int{0, 4}, 2}, {[]int{1, 5}, 2}, {[]int{2, 6}, 2}}},
		{control.Plan{BindTo: "core", CoresPerRank: 2}, []binding{{first, 4}, {second, 4}, {first, 4}}},
		{control.Plan{BindTo: "socket"}, []binding{{first, 2}, {first, 2}, {second, 2}, {second, 2}}},
	} {
		c.plan.Ranks = make([]control.Rank, len(c.want))
		got, err := bind(cores, c.plan)
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
	}
}
