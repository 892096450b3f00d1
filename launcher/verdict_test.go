//go:build linux

package launcher

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rankwire/rankwire/internal/boot/pmi"
)

func TestTheCulpritDoesNotDependOnWhoseNewsComesFirst(t *testing.T) {
	exit := func(rank, code int) rankFailure { return fromStatus(rank, syscall.WaitStatus(code<<8)) }
	abort := func(rank, code int) rankFailure { return fromPMI(&pmi.Failure{Rank: rank, Code: code, Aborted: true}) }
	for name, c := range map[string]struct {
		hangups []int
		news    []rankFailure
	}{
		"the first to hang up":          {[]int{1, 0}, []rankFailure{exit(0, 2), exit(1, 1)}},
		"the first of equals":           {nil, []rankFailure{abort(1, 1), abort(0, 1)}},
		"a death before an error":       {nil, []rankFailure{abort(0, 1), exit(0, 1), exit(1, 3)}},
		"a kill before an exit":         {nil, []rankFailure{exit(0, 1), fromStatus(1, syscall.WaitStatus(syscall.SIGKILL))}},
		"a kill inside a wrapper":       {nil, []rankFailure{exit(0, 1), exit(1, 137)}},
		"an exit before a C assertion":  {nil, []rankFailure{exit(1, 1), fromStatus(0, syscall.WaitStatus(syscall.SIGABRT))}},
		"a chosen abort before an exit": {nil, []rankFailure{abort(1, 5), exit(0, 0)}},
	} {
		var v verdict
		for _, rank := range c.hangups {
			v.note(rank)
		}
		for _, f := range c.news {
			v.consider(f)
		}
		assert.Equal(t, 1, v.culprit.rank, name)
	}
}
