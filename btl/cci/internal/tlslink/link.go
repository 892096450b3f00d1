package tlslink

import (
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"os"

	"github.com/rankwire/rankwire/btl/cci/internal/link"
	"github.com/rankwire/rankwire/btl/cci/internal/sendq"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

const (
	// recordSize is the most data in a record of TLS.
	recordSize = 16 << 10
	// burst is how much is encrypted for one system call. More would keep the receiver idle.
	burst = 8 * recordSize
)

// tlsLink is a link.Link to its user, and a link.Receiver to the link below.
type tlsLink struct {
	link.Link
	cipher        *Cipher
	user          link.Receiver
	plain, sealed *sendq.Queue
	input         []byte // what TLS has yet to take, borrowed during Feed

	handshake *handshake // nil once it has ended
	session   *tls.Conn  // nil until it has succeeded
	greets    bool
	mute      bool // nothing more will be sent
	closed    bool
}

func (c *Cipher) newLink(inner link.Link, run func(net.Conn) (*tls.Conn, error)) *tlsLink {
	return &tlsLink{Link: inner, cipher: c, handshake: &handshake{run: run}}
}

func (l *tlsLink) Start(out *sendq.Queue, r link.Receiver) {
	l.plain, l.sealed, l.user = out, out.Sibling(), r
	l.Link.Start(l.sealed, l)
	if l.greets {
		l.queue(wire.Greeting{}.Record())
	}
}

func (l *tlsLink) queue(b []byte) {
	if !l.mute {
		copy(l.sealed.Reserve(len(b)), b)
	}
}

// Flush leaves data unencrypted only while the link below is full, and so owes a Drained.
func (l *tlsLink) Flush() {
	for more := true; more; more = l.session != nil && l.plain.Unsent() > 0 && l.sealed.Unsent() == 0 {
		for l.session != nil && l.plain.Unsent() > 0 && l.sealed.Unsent() < burst {
			piece := l.plain.Piece(l.plain.Sent(), recordSize)
			_, _ = l.session.Write(piece) // it fails only after a Read has, which breaks the link
			l.plain.Advance(len(piece))
			l.plain.Release(l.plain.Sent())
		}
		l.Link.Flush()
	}
}

func (l *tlsLink) Undelivered() int {
	if held := l.plain.Held(); held > 0 {
		return held + l.sealed.Held()
	}
	return l.Link.Undelivered()
}

func (l *tlsLink) Shutdown() {
	l.mute = true
	l.Link.Shutdown()
	l.sealed.Discard()
}

func (l *tlsLink) Close() {
	if l.closed, l.mute = true, true; l.handshake != nil {
		l.handshake.abandon()
		l.handshake = nil
	}
	l.Link.Close()
	l.sealed.Discard()
}

// Space offers none, since what arrives must be decrypted first.
func (l *tlsLink) Space() (direct []byte, ahead int) { return nil, math.MaxInt }
func (l *tlsLink) Filled(int)                        {}
func (l *tlsLink) Broken(err error)                  { l.user.Broken(err) }

func (l *tlsLink) Drained() {
	l.Link.Flush()
	l.user.Drained()
}

func (l *tlsLink) Feed(data []byte) {
	l.input = data
	var err error
	if h := l.handshake; h != nil {
		if h.step(transport{link: l}) {
			l.handshake, l.session, err = nil, h.session, h.err
		}
		l.Drained()
	}
	if l.session != nil {
		err = l.decrypt()
	}
	if l.input = nil; err != nil && !l.closed {
		l.Link.Flush() // TLS's alert tells the peer why
		l.user.Broken(err)
	}
}

// decrypt delivers every whole record.
func (l *tlsLink) decrypt() error {
	for !l.closed {
		direct, _ := l.user.Space()
		into := direct
		if len(direct) == 0 {
			into = l.cipher.buffer[:]
		}
		n, err := l.session.Read(into)
		switch {
		case n == 0:
		case len(direct) > 0:
			l.user.Filled(n)
		default:
			l.user.Feed(into[:n])
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		} else if err != nil {
			return fmt.Errorf("encrypted data was altered on its way: %w", err)
		}
	}
	return nil
}

// transport is the connection that TLS sees. TLS calls no method of it but these.
type transport struct {
	net.Conn
	link *tlsLink
}

// Read has a deadline that is always past, after which a tls.Conn may be read again.
func (t transport) Read(b []byte) (int, error) {
	l := t.link
	for len(l.input) == 0 {
		if l.handshake == nil {
			return 0, os.ErrDeadlineExceeded
		}
		if err := l.handshake.await(); err != nil {
			return 0, err
		}
	}
	n := copy(b, l.input)
	l.input = l.input[n:]
	return n, nil
}

func (t transport) Write(b []byte) (int, error) {
	t.link.queue(b)
	return len(b), nil
}
