//go:build unix && (!linux || portable)

package agent

import (
	"errors"

	"github.com/rankwire/rankwire/internal/launch/control"
)

// No portable call binds a process, so a plan that asks for that fails.

type (
	core    struct{}
	binding struct{ share int }
)

var errCannotBind = errors.New("ranks can be bound only on Linux, and without -tags portable: use --bind-to none")

func allowedCores() ([]core, error)                { return nil, errCannotBind }
func bind([]core, control.Plan) ([]binding, error) { return nil, errCannotBind }
func (binding) apply() (restore func(), err error) { return func() {}, nil }
func (binding) String() string                     { return "not bound" }
