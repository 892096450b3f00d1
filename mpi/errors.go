package mpi

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/element"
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

var errNilComm = invalid("the communicator is nil, as Split, Subset and Cart leave it on a rank that is in none of theirs")

// misuse is for a fault of the program in a call that returns no error.
func (c *Comm) misuse(name string, err error) { panic(c.fail(name, err)) }

// must returns c, which may not be nil.
func (c *Comm) must(name string) *Comm {
	if c == nil {
		c.misuse(name, errNilComm)
	}
	return c
}

// OpError is an error with the call that met it, for errors.As.
type OpError struct {
	// Call is the function's name, such as "Recv" or "Window.Put". For a request, it is the one that made it.
	Call string
	// Rank is the caller's, and Peer the one that it was waiting for or reaching, or ProcNull if there is none.
	// Both are in the call's communicator.
	Rank, Peer int
	// Tag is AnyTag if the call has none.
	Tag int
	Err error

	where string
}

func (e *OpError) Error() string { return fmt.Sprintf("%s: %v", cmp.Or(e.where, "mpi."+e.Call), e.Err) }
func (e *OpError) Unwrap() error { return e.Err }

func invalid(format string, args ...any) error { return comm.Invalid(format, args...) }

// fail names the call in err, which may be nil.
func (c *Comm) fail(name string, err error) error {
	if err == nil {
		return nil
	}
	return c.opError(name, err)
}

func (c *Comm) opError(name string, err error) *OpError {
	e := &OpError{Call: name, Rank: ProcNull, Peer: ProcNull, Tag: AnyTag, Err: err}
	if c == nil {
		return e
	}
	e.Rank, e.where = c.rank, fmt.Sprintf("mpi.%s on rank %d", name, c.rank)
	if inWorld := int(c.world.Self.Rank); inWorld != c.rank {
		e.where += fmt.Sprintf(" (%d in the world)", inWorld)
	}
	return e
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
	element   element.Type
	direction direction
}

// refuse is explain for an error that does not come from the engine.
func (c *Comm) refuse(k *call, bytes int, err error) error {
	f := &pml.Failure{Result: pml.Result{Source: k.peer, Tag: k.tag, Stored: bytes, Err: err}, Kind: pml.Receiving, Elem: k.element.Size}
	if k.direction == outward {
		f.Kind = pml.Sending
	}
	return c.explain(k.name, f)
}

// explain puts the call, the peer, the tag and the sizes into the engine's error, which may be nil.
func (c *Comm) explain(name string, err error) error {
	if explained, ok := errors.AsType[*OpError](err); ok {
		return explained
	}
	f, ok := errors.AsType[*pml.Failure](err)
	if !ok {
		return c.fail(name, err)
	}
	op, e := c.opError(name, f.Err), element.Type{Signature: element.Signature(f.Own), Size: f.Elem}
	switch f.Kind {
	case pml.Sending:
		op.where += fmt.Sprintf(", %s to %s with %s", e.Amount(f.Stored), rankName(f.Source), tagName(f.Tag))
		op.Peer, op.Tag = f.Source, f.Tag
	case pml.Receiving:
		op.where += fmt.Sprintf(", from %s with %s", rankName(f.Source), tagName(f.Tag))
		op.Peer, op.Tag, op.Err = f.Source, f.Tag, explainMisfit(e, &f.Result)
	default:
		if op.Err = explainPiece(e, &f.Result); f.Source >= 0 {
			op.Peer, op.where = f.Source, op.where+", with "+rankName(f.Source)
		}
	}
	return op
}

func explainMisfit(e element.Type, result *pml.Result) error {
	switch err := result.Err; {
	case errors.Is(err, ErrTruncate):
		return fmt.Errorf("%w: %s came for a buffer of %s", err, e.Amount(result.Size), e.Amount(result.Stored))
	case errors.Is(err, ErrTypeMismatch) && result.Size > 0:
		return fmt.Errorf("%w: %d bytes of %v came for a buffer of %v, whose elements have %d bytes",
			err, result.Size, element.Signature(result.Type), e.Signature, e.Size)
	default:
		return err
	}
}

// explainPiece says how a message of a collective did not fit. It may be a piece of a buffer.
func explainPiece(e element.Type, result *pml.Result) error {
	switch err := result.Err; {
	case errors.Is(err, ErrInvalid) && !errors.Is(err, pml.ErrDisagree):
		result.Source = ProcNull // no step is to blame
		return err
	case errors.Is(err, ErrTruncate):
		return fmt.Errorf("%w: the ranks' lengths or calls differ: %s came where %s were due", err, e.Amount(result.Size), e.Amount(result.Stored))
	case errors.Is(err, ErrTypeMismatch):
		return fmt.Errorf("%w: the other rank's elements are not %v, or its call differs", err, e.Signature)
	case errors.Is(err, pml.ErrDisagree):
		return fmt.Errorf("%w in the collective, the length, the type, the root or the op", err)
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
