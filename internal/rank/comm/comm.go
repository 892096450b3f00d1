// Package comm has communicators without types: their calls take bytes, and trust the
// arguments. A context may be nil, if it can never end. An error from the engine is passed
// on as it is, for the caller to name.
package comm

import (
	"encoding/binary"
	"fmt"

	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/internal/rank/group"
	"github.com/rankwire/rankwire/pml"
)

// Comm is one rank's side of a communicator. Its PML sends and receives.
type Comm struct {
	PML                  *pml.Comm
	World                *World
	Group                group.Group
	Rank                 int
	placement            *coll.Group
	cache                cache
	id                   uint64
	release              func() // ends the hold on its members' jobs
	made, shrunk, selves children
}

// Invalid returns an error that wraps pml.ErrInvalid.
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", pml.ErrInvalid, fmt.Sprintf(format, args...))
}

var le = binary.LittleEndian

// Close is that of the PML, and lets the rank forget other jobs.
func (c *Comm) Close() error {
	c.release()
	return c.PML.Close()
}
