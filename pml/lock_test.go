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

func TestContenderFindsALockThatWasFreedWithoutAWord(t *testing.T) {
	c, _ := listening()
	state, passed := &c.e.progress.state, make(chan Path)
	c.e.enter()
	go func() { passed <- c.Path(1, 0) }()
	for atomic.LoadUint32(state)&asleep == 0 {
		runtime.Gosched()
	}
	atomic.AndUint32(state, ^uint32(held)) // as by a leave that had looked before the contender came
	require.Equal(t, "drain", (<-passed).Module)
}
