//go:build !ucx || !cgo || !linux || portable

package ucx

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rankwire/rankwire/btl"
)

func TestOpenSaysHowToGetTheModule(t *testing.T) {
	_, err := Open(btl.Config{}, Options{})
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, "-tags ucx")
	assert.False(t, HasDevice())
}
