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
	together // a collective, whose peer is known only if a step fails
)

// call describes an operation, for its status and its errors.
type call struct {
	name      string
	peer, tag int
	element   element
	direction direction
}

// finish turns the engine's result into the program's.
func (c *Comm) finish(k *call, result *pml.Result) (Status, error) {
	status := Status{Source: result.Source, Tag: result.Tag, Count: k.element.count(result.Stored)}
	if k.direction == outward {
		status.Source, status.Tag = c.rank, k.tag
	}
	if result.Err != nil {
		return status, c.explain(*k, *result)
	}
	return status, nil
}

// explain puts the call, the peer, the tag and the sizes into a result's error.
func (c *Comm) explain(k call, result pml.Result) error {
	err := result.Err
	if _, explained := errors.AsType[*callError](err); explained {
		return err
	}
	matched := true
	switch e := k.element; {
	case k.direction == together:
		err, matched = explainPiece(e, &result), false
		k.peer = result.Source
	case errors.Is(err, ErrTruncate):
		err = fmt.Errorf("%w: %s came for a buffer of %s", err, e.amount(result.Size), e.amount(result.Stored))
	case errors.Is(err, ErrTypeMismatch) && result.Size > 0:
		err = fmt.Errorf("%w: %d bytes of %v came for a buffer of %v, whose elements have %d bytes",
			err, result.Size, signature(result.Type), e.signature, e.size)
	default:
		matched = false
	}
	if matched {
		k.peer, k.tag = result.Source, result.Tag
	} else if k.direction != outward && errors.Is(err, ErrPeerLost) {
		k.peer = result.Source
	}
	where := c.where(k.name)
	switch k.direction {
	case inward:
		where += fmt.Sprintf(", from %s with %s", rankName(k.peer), tagName(k.tag))
	case outward:
		where += fmt.Sprintf(", %s to %s with %s", k.element.amount(result.Stored), rankName(k.peer), tagName(k.tag))
	case together:
		if k.peer >= 0 {
			where += ", with " + rankName(k.peer)
		}
	}
	return &callError{where, err}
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
