//go:build linux

package launcher

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestATagJoinsThoseInGOFLAGS(t *testing.T) {
	assert.Equal(t, "ucx", withTag("-race", "ucx"))
	assert.Equal(t, "a,b,ucx", withTag("-tags=old -race --tags=a,b", "ucx"))
}
