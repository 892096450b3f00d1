package binding

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFactorsAreAsCloseAsTheyCanBe(t *testing.T) {
	for n, want := range map[int][]int{
		1: {1, 1}, 7: {7}, 12: {2, 2, 3}, 13: {1, 1, 13}, 5040: {15, 16, 21}, 1 << 30: {32, 32, 32, 32, 32, 32}, 1<<31 - 1: {1, 1<<31 - 1},
	} {
		assert.Equal(t, want, closestFactors(n, len(want)))
	}
}
