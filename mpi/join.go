package mpi

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/rankwire/rankwire/internal/boot/meet"
	"github.com/rankwire/rankwire/internal/rank/join"
)

// Listener is a TCP port at which other jobs can ask to join.
type Listener struct{ socket *meet.Listener }

// Listen opens a port for Accept, at an address such as ":7000" or "10.0.0.1:0". Only
// the rank that is to be the root calls it. Diallers must know the secret, which has
// at least 16 bytes and should be random. It is never sent. The first contact is
// always encrypted, and the messages that follow are with RANKWIRE_ENCRYPT=on.
func Listen(address, secret string) (*Listener, error) {
	_, err := portOf(address)
	if err = errors.Join(err, meet.Check(secret, "")); err != nil {
		return nil, fmt.Errorf("mpi.Listen: %w", invalid("%v", err))
	}
	socket, err := meet.Listen(address, secret)
	if err != nil {
		return nil, fmt.Errorf("mpi.Listen: %w", err)
	}
	return &Listener{socket}, nil
}

func portOf(address string) (int, error) {
	_, port, err := net.SplitHostPort(address)
	if err != nil {
		return 0, err
	}
	return net.LookupPort("tcp", port)
}

// Addr returns the address that l listens at, with the port that it was given.
func (l *Listener) Addr() string {
	if l == nil || l.socket == nil {
		return ""
	}
	return l.socket.Addr()
}

// Close turns waiting diallers away, and ends Accept with ErrInvalid. Jobs that have
// joined stay. It does nothing to a nil Listener, which the ranks other than root have.
func (l *Listener) Close() error {
	if l == nil || l.socket == nil {
		return nil
	}
	if err := l.socket.Close(); err != nil {
		return fmt.Errorf("mpi.Listener.Close: %w", invalid("%v", err))
	}
	return nil
}

// Caller describes a job that knows the secret, and asks to join.
type Caller struct {
	Addr string // where its root called from
	Size int    // of its communicator
	Note string // as given to Dial
}

// RejectedError is what Dial wraps when the other job declines.
type RejectedError struct{ Reason string }

func (e *RejectedError) Error() string { return fmt.Sprintf("rejected: %q", e.Reason) }

// Accept waits for a job to Dial, and returns a communicator with the ranks of c and
// then the dialler's. It is collective over c; l and admit count only at root.
//
// If admit is not nil and returns an error, the first 1024 bytes of its text go to
// the dialler as the reason, and Accept waits on.
//
// When the context of any rank ends during the wait, all ranks return that context's
// error, and c stays usable. The new communicator has no context. ErrPeerLost means
// that a rank of either job was lost while they merged.
func Accept(c *Comm, l *Listener, admit func(Caller) error, root int) (*Comm, error) {
	return c.join("Accept", root, true, func(ctx context.Context, ours meet.Hello, learn func(meet.Hello) error) (meet.Meeting, error) {
		if l == nil || l.socket == nil {
			return meet.Meeting{}, invalid("the root has no listener from Listen")
		}
		m, err := l.socket.Accept(ctx, ours, func(from string, theirs meet.Hello) error {
			if admit != nil {
				if err := admit(Caller{Addr: from, Size: theirs.Size, Note: theirs.Note}); err != nil {
					return err
				}
			}
			return learn(theirs)
		})
		if errors.Is(err, net.ErrClosed) {
			err = invalid("the listener is closed")
		}
		return m, err
	})
}

// Dial asks the job that listens at address to Accept, waits until it does, and
// returns a communicator with that job's ranks and then those of c. It is collective
// over c; address, secret and note count only at root. The note, of at most 1024
// bytes, is for the other job's decision.
//
// The error wraps ErrPeerLost if nothing listens there, ErrInvalid if the secrets
// differ, and a *RejectedError if the other job declines. After those c stays usable,
// as it does when a context ends during the wait.
func Dial(c *Comm, address, secret, note string, root int) (*Comm, error) {
	return c.join("Dial", root, false, func(ctx context.Context, ours meet.Hello, learn func(meet.Hello) error) (meet.Meeting, error) {
		port, err := portOf(address)
		if err == nil && port == 0 {
			err = fmt.Errorf("address %s: the port must be the one that Listener.Addr gives", address)
		}
		if err = errors.Join(err, meet.Check(secret, note)); err != nil {
			return meet.Meeting{}, invalid("%v", err)
		}
		ours.Note = note
		m, err := meet.Dial(ctx, address, secret, ours, learn)
		_, rejected := errors.AsType[*meet.RejectedError](err)
		switch {
		case err == nil || ctx.Err() != nil:
			return m, err
		case rejected:
		case errors.Is(err, meet.ErrSecret), errors.Is(err, meet.ErrVersion):
			err = invalid("%v", err)
		default:
			err = fmt.Errorf("%w: %v", ErrPeerLost, err) //nolint:errorlint // a dial's timeout would pass for the context's
		}
		return m, fmt.Errorf("joining %s: %w", address, err)
	})
}

func (c *Comm) join(name string, root int, first bool, contact join.Meeter) (*Comm, error) {
	if err := c.checkRank("root", root); err != nil {
		return nil, c.fail(name, err)
	}
	merged, err := join.Merge(c.ctx, c.core, root, first, contact)
	if rejected, ok := errors.AsType[*meet.RejectedError](err); ok {
		err = rejection{err, &RejectedError{rejected.Reason}}
	}
	return c.derived(name, merged, err)
}

// rejection keeps an error's text, and gives it the exported type.
type rejection struct {
	error
	cause *RejectedError
}

func (r rejection) Unwrap() error { return r.cause }
