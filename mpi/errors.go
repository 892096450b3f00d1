package mpi

import (
	"errors"
	"fmt"

	"github.com/rankwire/rankwire/pml"
)

// The errors that calls wrap, for errors.Is.
var (
	// ErrTruncate says that a message was longer than its buffer, which holds the first part.
	ErrTruncate = pml.ErrTruncate
	// ErrTypeMismatch says that a message held another kind of element. It is dropped.
	ErrTypeMismatch = pml.ErrTypeMismatch
	// ErrPeerLost says that a rank has died, cannot be reached, or has closed its world.
	ErrPeerLost = pml.ErrPeerLost
	// ErrRevoked says that some rank has revoked the communicator.
	ErrRevoked = pml.ErrRevoked
	// ErrInvalid says that an argument was wrong, and nothing was sent, or that the
	// ranks' calls of a collective differ.
	ErrInvalid = pml.ErrInvalid
)

// callError is an error with the call that met it.
type callError struct {
	where string
	err   error
}

func (e *callError) Error() string { return e.where + ": " + e.err.Error() }
func (e *callError) Unwrap() error { return e.err }

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// fail names the call in err, which may be nil.
func (c *Comm) fail(name string, err error) error {
	if err == nil {
		return nil
	}
	return &callError{c.where(name), err}
}

func (c *Comm) where(name string) string {
	where := fmt.Sprintf("mpi.%s on rank %d", name, c.rank)
	if inWorld := int(c.world.Self.Rank); inWorld != c.rank {
		where += fmt.Sprintf(" (%d in the world)", inWorld)
	}
	return where
}

// direction says what a call does with its peer.
type direction uint8

const (
	inward direction = iota
	outward
)

// call describes an operation while its arguments are checked.
type call struct {
	name      string
	peer, tag int
	element   element
	direction direction
}

// refuse is explain for an error that does not come from the engine.
func (c *Comm) refuse(k *call, bytes int, err error) error {
	f := &pml.Failure{Result: pml.Result{Source: k.peer, Tag: k.tag, Stored: bytes, Err: err}, Kind: pml.Receiving, Elem: k.element.size}
	if k.direction == outward {
		f.Kind = pml.Sending
	}
	return c.explain(k.name, f)
}

// finish turns the engine's outcome into the program's.
func (c *Comm) finish(name string, status pml.Status, err error) (Status, error) {
	if err != nil {
		err = c.explain(name, err)
	}
	return Status(status), err
}

// explain puts the call, the peer, the tag and the sizes into the engine's error.
func (c *Comm) explain(name string, err error) error {
	if explained, ok := errors.AsType[*callError](err); ok {
		return explained
	}
	f, ok := errors.AsType[*pml.Failure](err)
	if !ok {
		return c.fail(name, err)
	}
	where, e := c.where(name), element{signature(f.Own), f.Elem}
	switch err = f.Err; f.Kind {
	case pml.Sending:
		where += fmt.Sprintf(", %s to %s with %s", e.amount(f.Stored), rankName(f.Source), tagName(f.Tag))
	case pml.Receiving:
		where += fmt.Sprintf(", from %s with %s", rankName(f.Source), tagName(f.Tag))
		err = explainMisfit(e, &f.Result)
	default:
		if err = explainPiece(e, &f.Result); f.Source >= 0 {
			where += ", with " + rankName(f.Source)
		}
	}
	return &callError{where, err}
}

func explainMisfit(e element, result *pml.Result) error {
	switch err := result.Err; {
	case errors.Is(err, ErrTruncate):
		return fmt.Errorf("%w: %s came for a buffer of %s", err, e.amount(result.Size), e.amount(result.Stored))
	case errors.Is(err, ErrTypeMismatch) && result.Size > 0:
		return fmt.Errorf("%w: %d bytes of %v came for a buffer of %v, whose elements have %d bytes",
			err, result.Size, signature(result.Type), e.signature, e.size)
	default:
		return err
	}
}

func rankName(rank int) string {
	switch rank {
	case AnySource:
		return "AnySource"
	case ProcNull:
		return "ProcNull"
	}
	return fmt.Sprintf("rank %d", rank)
}

func tagName(tag int) string {
	if tag == AnyTag {
		return "AnyTag"
	}
	return fmt.Sprintf("tag %d", tag)
}
