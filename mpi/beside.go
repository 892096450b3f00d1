package mpi

import (
	"context"
	_ "unsafe" // for go:linkname

	"github.com/rankwire/rankwire/internal/rank/comm"
)

// coreOf is called by package mpiio, through the linker, so that it need not be exported.
//
//go:linkname coreOf
func coreOf(c *Comm) (context.Context, *comm.Comm) { return c.ctx, c.core } //nolint:unused // see above
