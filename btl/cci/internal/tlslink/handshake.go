// Package tlslink runs crypto/tls over a link, without ever waiting for the network.
//
//	core's queue ─▶ tls.Conn.Write ─▶ sealed queue ─▶ link
//	core's space ◀─ tls.Conn.Read  ◀─ input        ◀─ link
//
// The listener first sends a greeting in the clear. It holds only the version, or the limit
// of the system for which a link refuses a caller before any cipher has seen it.
package tlslink

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"

	"github.com/rankwire/rankwire/btl/cci/internal/link"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
	"github.com/rankwire/rankwire/internal/psk"
)

// Cipher implements link.Cipher for one endpoint.
type Cipher struct {
	job    uint64
	server *psk.Server
	buffer [recordSize]byte // every link decrypts into it, and keeps nothing there
}

// NewCipher takes the rank's own job, and the function of btl.Config.
func NewCipher(job uint64, secret func(job uint64) []byte) (*Cipher, error) {
	server, err := psk.NewServer(secret)
	return &Cipher{job: job, server: server}, err
}

func (c *Cipher) Dialled(inner link.Link, secret []byte) link.Link {
	return c.newLink(inner, func(conn net.Conn) (*tls.Conn, error) {
		if err := readGreeting(conn); err != nil {
			return nil, err
		}
		return psk.Client(conn, c.job, secret)
	})
}

func (c *Cipher) Accepted(inner link.Link) link.Link {
	l := c.newLink(inner, func(conn net.Conn) (*tls.Conn, error) {
		session, _, err := c.server.Accept(conn)
		return session, err
	})
	l.greets = true
	return l
}

func readGreeting(r io.Reader) error {
	b := make([]byte, wire.HeaderSize+wire.MaxHandshake)
	if _, err := io.ReadFull(r, b[:wire.HeaderSize]); err != nil {
		return err
	}
	kind, n := wire.ParseHeader(b)
	if kind != wire.KindGreeting || n > wire.MaxHandshake {
		return wire.ErrMalformed
	}
	if _, err := io.ReadFull(r, b[:n]); err != nil {
		return err
	}
	greeting, err := wire.ParseGreeting(b[:n])
	if err == nil && greeting.Limit != 0 {
		return greeting.Limit.AtPeer()
	}
	return err
}

// handshake lets TLS's handshake, which cannot resume after an error, wait for input. Its goroutine
// runs only while the link's user waits in step, so the two share the link without a lock. iter.Pull
// would do the same, but not for callers that differ in whether they are locked to a thread.
type handshake struct {
	run     func(net.Conn) (*tls.Conn, error)
	resume  chan struct{} // nil until the goroutine starts; closed to end it
	waiting chan struct{} // closed when it has ended
	session *tls.Conn
	err     error
}

// step runs the handshake until it has used the input up, and reports whether it has ended.
func (h *handshake) step(conn net.Conn) (ended bool) {
	if h.resume != nil {
		h.resume <- struct{}{}
	} else {
		h.resume, h.waiting = make(chan struct{}), make(chan struct{})
		go func() {
			defer close(h.waiting)
			if h.session, h.err = h.run(conn); errors.Is(h.err, psk.ErrSecret) {
				h.err = wire.WrongSecret
			}
		}()
	}
	_, waits := <-h.waiting
	return !waits
}

// await is called by the goroutine.
func (h *handshake) await() error {
	h.waiting <- struct{}{}
	if _, resumed := <-h.resume; !resumed {
		return os.ErrClosed
	}
	return nil
}

func (h *handshake) abandon() {
	if h.resume != nil {
		close(h.resume)
		for range h.waiting { //nolint:revive // until the goroutine has ended
		}
	}
}
