package meet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"syscall"
	"time"

	"github.com/rankwire/rankwire/internal/psk"
)

const (
	// MinSecret is the length of the shortest secret. Whoever poses as the listener
	// can try guesses at leisure.
	MinSecret = 16
	// MaxText bounds a note, and the reason for a rejection.
	MaxText = 1024
	// patience bounds each wait for an answer that needs no decision.
	patience = 15 * time.Second
)

// Meeting is the outcome of a contact that both sides have agreed to.
type Meeting struct {
	// Confirmed, beside an error, says that the listener may count on the meeting all the same.
	Confirmed bool
}

// RejectedError is the listener's decision not to join.
type RejectedError struct{ Reason string }

func (e *RejectedError) Error() string { return fmt.Sprintf("rejected: %q", e.Reason) }

// Check says what is wrong with a secret or a note. Listen and Dial expect it to pass.
func Check(secret, note string) error {
	switch {
	case len(secret) < MinSecret:
		return fmt.Errorf("the secret has %d bytes, and needs at least %d", len(secret), MinSecret)
	case len(note) > MaxText:
		return fmt.Errorf("the note has %d bytes, and the most is %d", len(note), MaxText)
	}
	return nil
}

// Dial calls a listener, and waits for its decision. If that is to accept, prepare
// runs before the listener's Accept can return, and may still call the meeting off. It may run again.
func Dial(ctx context.Context, address, secret string, ours Hello, prepare func(Hello) error) (Meeting, error) {
	conn, err := (&net.Dialer{Timeout: patience}).DialContext(ctx, "tcp", address)
	if err != nil {
		return Meeting{}, explain(ctx, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	m, err := call(conn, secret, ours, prepare)
	return m, explain(ctx, err)
}

func call(conn net.Conn, secret string, ours Hello, prepare func(Hello) error) (Meeting, error) {
	_ = conn.SetReadDeadline(time.Now().Add(patience)) // fails only when closed, as the read will
	if err := readPreamble(conn); err != nil {
		return Meeting{}, fmt.Errorf("waiting for a greeting: %w", err)
	}
	_ = conn.SetReadDeadline(time.Time{})
	if _, err := conn.Write(preamble()); err != nil {
		return Meeting{}, err
	}
	id := rand.Uint64()
	session, err := psk.Client(conn, id, []byte(secret))
	if err == nil {
		_, err = session.Write(record(kindHello, ours.encode()))
	}
	if err != nil {
		return Meeting{}, err
	}
	for {
		if err := hearVerdict(session, id, prepare); err != nil {
			return Meeting{}, err
		}
		answer := kindSeal
		if _, err = session.Write(record(kindConfirm, nil)); err == nil {
			answer, _, err = read(session, kindSeal, kindLater)
		}
		if answer != kindLater {
			return Meeting{Confirmed: true}, err
		}
	}
}

func hearVerdict(session io.Reader, id uint64, prepare func(Hello) error) error {
	verdict, body, err := read(session, kindAccepted, kindRejected)
	switch {
	case err != nil:
		return err
	case verdict == kindRejected:
		return &RejectedError{Reason: string(body)}
	}
	hello, err := parseHello(body)
	if hello.Meeting = id; err != nil {
		return err
	}
	return prepare(hello)
}

// explain replaces the errors of a closed connection by the reason for which it was closed.
func explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, psk.ErrSecret):
		return ErrSecret
	case errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET):
		return errors.New("the listener closed before it had accepted this job")
	}
	return err
}
