//go:build unix && (!linux || portable)

package link

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A link stays among the polled until so many reads in a row have found nothing, or
// one has and more than maxHot links are polled.
const maxQuiet, maxHot = 2048, 4

// connNetwork is cci-tcp on package net. Its goroutines only wait: for a caller, for the end of
// a dial, or for a socket to be ready. They post the news, and Poll moves the bytes.
type connNetwork struct {
	clock     *Clock
	buffer    []byte // every link reads into it, and keeps nothing there
	listeners []net.Listener
	polled    []*connLink // those that may have input, or have had some lately
	spare     []func()    // the other buffer of news
	waiting   sync.WaitGroup

	mu           sync.Mutex
	news         []func()
	armed, noted atomic.Bool // noted says that there is news
}

// NewTCP returns the network of cci-tcp.
func NewTCP(clock *Clock) (Network, error) {
	return &connNetwork{clock: clock, buffer: make([]byte, 256<<10)}, nil
}

// post has the next Poll call do. Urgent news wakes the rank even if it is not armed.
func (n *connNetwork) post(do func(), urgent bool) {
	n.mu.Lock()
	n.news = append(n.news, do)
	n.noted.Store(true)
	n.mu.Unlock()
	if n.armed.Swap(false) || urgent {
		n.clock.wake()
	}
}

// noKeepalive leaves it to a connection's own keepalive to say how long a peer may be silent.
const noKeepalive = -1

func (n *connNetwork) Listen(addr netip.Addr, accept func(Link)) (netip.AddrPort, error) {
	cfg := net.ListenConfig{KeepAlive: noKeepalive}
	cfg.SetMultipathTCP(false)
	listener, err := cfg.Listen(context.Background(), "tcp", netip.AddrPortFrom(addr, 0).String())
	if err != nil {
		return netip.AddrPort{}, causeOf(err)
	}
	n.listeners = append(n.listeners, listener)
	n.waiting.Go(func() {
		for {
			switch conn, err := listener.Accept(); {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				time.Sleep(acceptPause)
			default:
				n.post(func() { n.admit(conn, accept) }, true)
			}
		}
	})
	return netip.AddrPortFrom(addr, listener.Addr().(*net.TCPAddr).AddrPort().Port()), nil
}

func (n *connNetwork) admit(conn net.Conn, accept func(Link)) {
	if l := (&connLink{net: n}); n.listeners != nil && l.attach(conn) == nil {
		accept(l)
	} else {
		conn.Close()
	}
}

func (n *connNetwork) StopListening() {
	for _, listener := range n.listeners {
		listener.Close()
	}
	n.listeners = nil
}

func (n *connNetwork) Dial(from netip.Addr, to netip.AddrPort) (Link, error) {
	ctx, cancel := context.WithCancel(context.Background())
	l := &connLink{net: n, cancelDial: cancel}
	n.waiting.Go(func() {
		defer cancel()
		dialer := net.Dialer{KeepAlive: noKeepalive}
		conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPortFrom(from, 0), to)
		n.post(func() { l.dialled(conn, err) }, true)
	})
	return l, nil
}

func (n *connNetwork) Poll() (busy bool) {
	if busy = n.noted.Load(); busy {
		n.takeNews()
	}
	for _, l := range n.polled {
		if l.quiet++; !l.closed && l.read() {
			l.quiet, busy = 0, true
		}
	}
	crowded := len(n.polled) > maxHot
	n.polled = slices.DeleteFunc(n.polled, func(l *connLink) bool {
		l.polled = !l.closed && (l.quiet == 0 || !crowded && l.quiet < maxQuiet)
		return !l.polled
	})
	return busy
}

func (n *connNetwork) takeNews() {
	n.mu.Lock()
	news := n.news
	n.news = n.spare
	n.noted.Store(false)
	n.mu.Unlock()
	for _, do := range news {
		do()
	}
	clear(news)
	n.spare = news[:0]
}

// Arm fails for a link that has not been read to the end, since only new input is announced.
func (n *connNetwork) Arm() bool {
	n.armed.Store(true)
	if n.noted.Load() || slices.ContainsFunc(n.polled, func(l *connLink) bool { return l.quiet == 0 }) {
		n.Disarm()
		return false
	}
	return true
}

func (n *connNetwork) Disarm() { n.armed.Store(false) }

func (n *connNetwork) Close() error {
	n.StopListening()
	n.waiting.Wait()
	n.takeNews() // closes the connections that came too late
	return nil
}
