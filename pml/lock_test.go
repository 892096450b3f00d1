package pml

import (
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestContenderSleepsUntilABlockedHolderLeaves(t *testing.T) {
	c, _ := listening()
	call, passed := c.e.enter(), make(chan Path)
	go func() { passed <- c.Path(1, 0) }()
	for atomic.LoadUint32(&c.e.progress.state)&asleep == 0 {
		runtime.Gosched()
	}
	c.e.leave(call)
	require.Equal(t, "drain", (<-passed).Module)
}
