package topology

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// interleaved numbers its CPUs as many servers do: the sockets take turns, and second threads come last.
func interleaved() fstest.MapFS {
	sys := fstest.MapFS{}
	for cpu := range 8 {
		socket, siblings := cpu%2, fmt.Sprintf("%d,%d", cpu%4, cpu%4+4)
		for name, text := range map[string]string{
			"topology/physical_package_id": fmt.Sprint(socket), "topology/thread_siblings_list": siblings, fmt.Sprint("node", socket): "",
			"cache/index0/level": "1", "cache/index0/type": "Data", "cache/index0/shared_cpu_list": siblings,
			"cache/index1/level": "1", "cache/index1/type": "Instruction", "cache/index1/shared_cpu_list": "0-7",
			"cache/index2/level": "3", "cache/index2/type": "Unified", "cache/index2/shared_cpu_list": fmt.Sprint("socket ", socket),
		} {
			sys[fmt.Sprintf("cpu%d/%s", cpu, name)] = &fstest.MapFile{Data: []byte(text + "\n")}
		}
	}
	return sys
}

func TestSysfsGivesTheAllowedCPUsInLogicalOrder(t *testing.T) {
	got, err := fromSysfs(interleaved(), []int{0, 1, 2, 4, 5, 6, 7}, L3)
	require.NoError(t, err)
	sockets, cores := [][]int{{0, 4, 2, 6}, {1, 5, 7}}, [][]int{{0, 4}, {2, 6}, {1, 5}, {7}}
	assert.Equal(t, map[Level][][]int{
		Machine: {{0, 4, 2, 6, 1, 5, 7}}, Socket: sockets, NUMA: sockets, L3: sockets, L1: cores, Core: cores,
		Thread: {{0}, {4}, {2}, {6}, {1}, {5}, {7}},
	}, got.Objects)
}

func TestRanksThatShareCPUsShareTheirNumber(t *testing.T) {
	host, err := fromSysfs(interleaved(), []int{0, 1, 2, 3, 4, 5, 6, 7})
	require.NoError(t, err)
	first, second := []int{0, 2, 4, 6}, []int{1, 3, 5, 7}
	for _, c := range []struct {
		policy Policy
		want   []Binding
	}{
		{Policy{Map: Core, Bind: Core}, []Binding{{[]int{0, 4}, 2}, {[]int{2, 6}, 2}, {[]int{1, 5}, 2}}},
		{Policy{Bind: Core, Width: 2}, []Binding{{first, 2}, {second, 4}, {first, 2}}},
		{Policy{Map: Socket, Bind: Socket, Order: Fill}, []Binding{{first, 2}, {first, 2}, {second, 2}, {second, 2}}},
		{Policy{Map: Thread, Bind: Thread, Stride: 1, ByNumber: true}, []Binding{{[]int{0}, 1}, {[]int{1}, 1}}},
	} {
		got, err := host.Assign(c.policy, make([]int, len(c.want)))
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
	}
}

func TestAnImpliedBindingIsDroppedWhenRanksOutnumberCores(t *testing.T) {
	host, err := Synthesize("pack:1 [numa] core:2 pu:2")
	require.NoError(t, err)
	got, err := host.Assign(Policy{Map: Core, Bind: Core, Optional: true}, make([]int, 3))
	require.NoError(t, err)
	assert.Nil(t, got)
}
