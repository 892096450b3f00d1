//go:build ucx && cgo && linux && !portable

package ucp

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyTheHostScopeGetsSharedMemory(t *testing.T) {
	for allowed, want := range map[string][Scopes]string{
		"all":             {"^mm", "posix,cma,knem"},
		"^tcp,posix,knem": {"^mm,tcp,posix,knem", "sysv,cma"},
		"^sm":             {"^mm,sm", ""},
		"self,sm":         {"", "posix,cma,knem"},
		`rc,\sysv,ud:aux`: {"rc,ud:aux", "sysv"},
		"tcp,cma":         {"tcp", ""},
	} {
		network, host := splitTransports(allowed)
		assert.Equal(t, want, [Scopes]string{Network: strings.Join(network, ","), Host: strings.Join(host, ",")}, allowed)
	}
}
