//go:build linux

package launcher

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachNodesGPUsAreThoseOfThisTaskOfAnArray(t *testing.T) {
	gpus, err := parseGPUs(`JobId=71 ArrayJobId=7
     Nodes=other CPU_IDs=0 Mem=1 GRES=gpu:8(IDX:0-7)

JobId=7 ArrayJobId=7
   NumNodes=4 NumCPUs=4
     Nodes=n[1-2] CPU_IDs=0-3 Mem=1 GRES=gpu:a100:2(IDX:0,3)
     Nodes=mixed CPU_IDs=0 Mem=1 GRES=nic:1(IDX:0),gpu:a100:1(IDX:0),gpu:v100:2(IDX:1-2)
     Nodes=plain CPU_IDs=0 Mem=1 GRES=gpu:4(IDX:0-3)

JobId=72 ArrayJobId=7
     Nodes=plain CPU_IDs=1 Mem=1 GRES=gpu:1(IDX:4)
`, "7")
	require.NoError(t, err)
	assert.Equal(t, map[string]int{"n1": 2, "n2": 2, "mixed": 3, "plain": 4}, gpus)
}
