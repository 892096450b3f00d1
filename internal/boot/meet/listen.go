package meet

import (
	"context"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rankwire/rankwire/internal/psk"
)

const (
	// maxStrangers bounds the callers that have yet to prove themselves. One more drops the oldest.
	maxStrangers = 256
	// acceptPause is how long a listener rests when the process is out of descriptors.
	acceptPause = 50 * time.Millisecond
	// turn is how long a caller that does not confirm may hold up another.
	turn = 250 * time.Millisecond
)

// Listener checks callers as they come, and holds those that know the secret for Accept.
type Listener struct {
	socket  net.Listener
	server  *psk.Server
	proven  chan caller
	open    context.Context
	close   context.CancelFunc
	working sync.WaitGroup

	mu        sync.Mutex
	strangers []net.Conn // oldest first
}

// caller has proved itself, and waits for a verdict.
type caller struct {
	conn    net.Conn
	session io.ReadWriter // inside conn
	hello   Hello
	answer  chan error // of the wait for its confirmation, which also watches the connection
	later   chan bool  // from Accept: whether it is to be held again
}

// Listen opens a TCP port.
func Listen(address, secret string) (*Listener, error) {
	server, err := psk.NewServer(func(uint64) []byte { return []byte(secret) })
	if err != nil {
		return nil, err
	}
	socket, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	l := &Listener{socket: socket, server: server, proven: make(chan caller)}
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
	defer conn.Close()
	_ = conn.SetDeadline(time.Time{}) // fails only when closed, as the read will
	for waiting := err == nil; waiting; {
		waiting = l.offer(c)
	}
}

// offer reports whether the caller has missed its turn, and has since shown that it runs.
func (l *Listener) offer(c caller) bool {
	c.answer, c.later = make(chan error, 1), make(chan bool, 1)
	var err error
	answered := make(chan struct{})
	l.working.Go(func() {
		_, _, err = read(c.session, kindConfirm)
		c.answer <- err
		close(answered)
	})
	select {
	case l.proven <- c:
	case <-answered: // a caller sends nothing before the verdict
		return false
	}
	select {
	case later := <-c.later:
		if !later {
			return false
		}
	case <-l.open.Done():
	}
	<-answered
	return err == nil
}

func (l *Listener) examine(conn net.Conn) (caller, error) {
	_ = conn.SetDeadline(time.Now().Add(patience)) // fails only when closed, as the write will
	if _, err := conn.Write(preamble()); err != nil {
		return caller{}, err
	}
	if err := readPreamble(conn); err != nil {
		return caller{}, err
	}
	session, id, err := l.server.Accept(conn)
	if err != nil {
		return caller{}, err
	}
	c := caller{conn: conn, session: session}
	_, body, err := read(session, kindHello)
	if err == nil {
		c.hello, err = parseHello(body)
		c.hello.Meeting = id
	}
	return c, err
}

// Accept waits for a caller that admit agrees to, and that has not given up. It is the last
// that admit was called for. The text of admit's error goes to the caller, cut to MaxText bytes.
func (l *Listener) Accept(ctx context.Context, ours Hello, admit func(from string, theirs Hello) error) (Meeting, error) {
	var admitted caller // zero while there is none
	defer admitted.dismiss()
	var overdue <-chan time.Time
	for others := l.proven; ctx.Err() == nil; {
		select {
		case c := <-others:
			admitted.postpone()
			if admitted = c; c.decide(ours, admit) {
				others, overdue = nil, time.After(turn)
			} else {
				admitted.dismiss()
			}
		case <-overdue:
			others = l.proven
		case err := <-admitted.answer:
			sealed := err == nil && admitted.tell(kindSeal, nil)
			if admitted.dismiss(); sealed {
				return Meeting{Confirmed: true}, nil
			}
			others = l.proven
		case <-l.open.Done():
			return Meeting{}, net.ErrClosed
		case <-ctx.Done():
		}
	}
	return Meeting{}, ctx.Err()
}

// decide reports whether the caller has been told that it is accepted.
func (c *caller) decide(ours Hello, admit func(string, Hello) error) bool {
	err := admit(c.conn.RemoteAddr().String(), c.hello)
	if err == nil {
		return c.tell(kindAccepted, ours.encode())
	}
	reason := err.Error()
	c.tell(kindRejected, []byte(strings.ToValidUTF8(reason[:min(len(reason), MaxText)], "")))
	return false
}

// tell does not wait, since a record fits the socket's buffer.
func (c *caller) tell(k kind, body []byte) bool {
	_ = c.conn.SetWriteDeadline(time.Now().Add(patience))
	_, err := c.session.Write(record(k, body))
	return err == nil
}

func (c *caller) postpone() {
	if c.conn != nil {
		c.later <- c.tell(kindLater, nil)
		*c = caller{}
	}
}

func (c *caller) dismiss() {
	if c.conn != nil {
		c.later <- false
		*c = caller{}
	}
}
