package reduce

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAssemblyCallsAreBounded(t *testing.T) {
	var calls []int
	kernel := vectorise(
		func(_, _, _ *byte, n int) { calls = append(calls, n) },
		func(dst, _, _ []byte) { calls = append(calls, len(dst)) })
	buf := make([]byte, 2*maxCall+3*step+8)
	kernel(buf, buf, buf)
	assert.Equal(t, []int{maxCall, maxCall, 3 * step, 8}, calls)
}
