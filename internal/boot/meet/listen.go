package meet

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// maxStrangers bounds the callers that have yet to prove themselves. One more drops the oldest.
	maxStrangers = 256
	// acceptPause is how long a listener rests when the process is out of descriptors.
	acceptPause = 50 * time.Millisecond
)

// Listener checks callers as they come, and holds those that know the secret for Accept.
type Listener struct {
	socket  net.Listener
	secret  string
	proven  chan caller
	open    context.Context
	close   context.CancelFunc
	working sync.WaitGroup

	mu        sync.Mutex
	strangers []net.Conn // oldest first
}

// caller has proved itself, and waits for a verdict.
type caller struct {
	conn net.Conn
	signer
	hello Hello
	gone  chan struct{} // closed when the read that watches the connection has ended
}

// Listen opens a TCP port.
func Listen(address, secret string) (*Listener, error) {
	socket, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	l := &Listener{socket: socket, secret: secret, proven: make(chan caller)}
	l.open, l.close = context.WithCancel(context.Background())
	l.working.Go(l.serve)
	return l, nil
}

// Addr is the address that is listened at, with its port.
func (l *Listener) Addr() string { return l.socket.Addr().String() }

// Close turns waiting callers away, and ends Accept with net.ErrClosed.
func (l *Listener) Close() error {
	l.close()
	err := l.socket.Close()
	l.working.Wait()
	return err
}

func (l *Listener) serve() {
	for l.open.Err() == nil {
		conn, err := l.socket.Accept()
		if err != nil {
			select {
			case <-time.After(acceptPause):
			case <-l.open.Done():
			}
			continue
		}
		l.mu.Lock()
		if l.strangers = append(l.strangers, conn); len(l.strangers) > maxStrangers {
			l.strangers[0].Close()
			l.strangers = l.strangers[1:]
		}
		l.mu.Unlock()
		l.working.Go(func() { l.hold(conn) })
	}
}

// hold keeps a caller until Accept takes it, or it hangs up.
func (l *Listener) hold(conn net.Conn) {
	defer context.AfterFunc(l.open, func() { conn.Close() })()
	c, err := l.examine(conn)
	l.mu.Lock()
	l.strangers = slices.DeleteFunc(l.strangers, func(other net.Conn) bool { return other == conn })
	l.mu.Unlock()
	if err == nil {
		// A caller sends nothing before the verdict.
		c.gone = make(chan struct{})
		_ = conn.SetDeadline(time.Time{})
		l.working.Go(func() { _, _ = conn.Read(make([]byte, 1)); close(c.gone) })
		select {
		case l.proven <- c:
			return
		case <-c.gone:
		case <-l.open.Done():
		}
	}
	conn.Close()
}

func (l *Listener) examine(conn net.Conn) (caller, error) {
	_ = conn.SetDeadline(time.Now().Add(patience)) // fails only when closed, as the write will
	challenge := newChallenge()
	if _, err := conn.Write(challenge); err != nil {
		return caller{}, err
	}
	theirs, err := readChallenge(conn)
	if err != nil {
		return caller{}, err
	}
	c := caller{conn: conn, signer: signer{l.secret, slices.Concat(challenge, theirs)}}
	_, body, err := c.read(conn, kindHello)
	if errors.Is(err, ErrSecret) {
		// Signed without the secret, this fails the dialler's check as its hello failed ours.
		_, _ = conn.Write(signer{}.record(kindRejected, nil))
	}
	if err == nil {
		c.hello, err = parseHello(body)
	}
	return c, err
}

// Accept waits for a caller that admit agrees to, and that has not given up. The
// text of admit's error goes to the caller, cut to MaxText bytes.
func (l *Listener) Accept(ctx context.Context, ours Hello, admit func(from string, theirs Hello) error) (Meeting, error) {
	for ctx.Err() == nil {
		select {
		case c := <-l.proven:
			if c.decide(ctx, ours, admit) {
				return Meeting{ID: c.id(), Confirmed: true}, nil
			}
		case <-l.open.Done():
			return Meeting{}, net.ErrClosed
		case <-ctx.Done():
		}
	}
	return Meeting{}, ctx.Err()
}

// decide reports whether both sides have agreed.
func (c caller) decide(ctx context.Context, ours Hello, admit func(string, Hello) error) bool {
	defer c.conn.Close()
	_ = c.conn.SetReadDeadline(time.Now())
	<-c.gone
	verdict, body := kindAccepted, ours.encode()
	if err := admit(c.conn.RemoteAddr().String(), c.hello); err != nil {
		reason := err.Error()
		verdict, body = kindRejected, []byte(strings.ToValidUTF8(reason[:min(len(reason), MaxText)], ""))
	}
	defer context.AfterFunc(ctx, func() { c.conn.Close() })()
	_ = c.conn.SetDeadline(time.Now().Add(patience))
	if _, err := c.conn.Write(c.record(verdict, body)); err != nil || verdict == kindRejected {
		return false
	}
	_, _, err := c.read(c.conn, kindConfirm)
	if err == nil {
		_, err = c.conn.Write(c.record(kindSeal, nil))
	}
	return err == nil
}
