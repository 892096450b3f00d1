//go:build !portable

package link

import (
	"errors"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/btl/cci/internal/shrink"
)

// socket is a descriptor that the poller watches.
type socket struct {
	fd int // -1 once closed
	// ready serves the socket, which may well have nothing, and reports whether it had.
	ready func(events uint32) bool
	// fail ends a link that cannot be watched.
	fail   func(err error)
	events uint32
	epoll  int // the set that it is in, or noSet
	served int // times that it had something, since it was last moved or swept
}

const (
	noSet = -1
	// A socket is hot from its hotAfter-th input, until a sweep finds that it has had none, or the rank sleeps.
	maxHot, hotAfter, sweepEvery = 4, 4, 2048
	// A link that cannot be watched is served every watchPause, and lost after watchPatience.
	watchPause, watchPatience = 5 * time.Millisecond, 30 * time.Second
)

// poller keeps sockets in two epoll sets. Go's netpoller watches the doorbell
// set, at the price of waking a thread for every packet. So that set holds only
// listeners and handshakes, and the data set, with the trusted links, counts in
// it only while armed. A few busy links are hot, and in no set: reading them
// directly saves a system call for each message, and the kernel its bookkeeping.
type poller struct {
	clock          *Clock
	file           *os.File // owns doorbell
	doorbell, data int
	rung           atomic.Bool // the doorbell set may have events
	armed          bool
	sockets        shrink.Map[int32, *socket]
	hot            []*socket
	cold           int // trusted sockets in the data set
	polls          uint32
	listeners      []*socket
	events         [64]unix.EpollEvent
}

func newPoller(clock *Clock) (*poller, error) {
	doorbell, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	data, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		unix.Close(doorbell)
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	// NewFile hands a descriptor to the netpoller only if it is non-blocking.
	err = errors.Join(unix.SetNonblock(doorbell, true), control(doorbell, unix.EPOLL_CTL_ADD, data, 0))
	p := &poller{
		clock: clock, file: os.NewFile(uintptr(doorbell), "cci doorbell"), doorbell: doorbell, data: data,
	}
	raw, rawErr := p.file.SyscallConn()
	if err = errors.Join(err, rawErr); err != nil {
		p.Close()
		return nil, err
	}
	go raw.Read(p.ring) //nolint:errcheck // it ends, with an error, when the file is closed
	return p, nil
}

// ring runs in its own goroutine, whenever the doorbell set gains an event.
func (p *poller) ring(doorbell uintptr) (done bool) {
	if readyNow(int(doorbell), unix.EPOLLIN) != 0 {
		p.rung.Store(true)
		p.clock.wake()
	}
	return false
}

func control(epoll, op, fd int, events uint32) error {
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(epoll, op, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)}))
}

// add is watch, but closes fd if it fails.
func (p *poller) add(s *socket, fd int) error {
	err := p.watch(s, fd)
	if err != nil {
		unix.Close(fd)
	}
	return err
}

// watch watches fd for input, as an untrusted socket.
func (p *poller) watch(s *socket, fd int) error {
	if err := control(p.doorbell, unix.EPOLL_CTL_ADD, fd, unix.EPOLLIN); err != nil {
		return err
	}
	s.fd, s.events, s.epoll = fd, unix.EPOLLIN, p.doorbell
	p.sockets.Put(int32(fd), s)
	return nil
}

func (p *poller) addListener(s *socket, fd int) error {
	err := p.add(s, fd)
	if err == nil {
		p.listeners = append(p.listeners, s)
	}
	return err
}

func (p *poller) StopListening() {
	for _, s := range p.listeners {
		p.remove(s)
	}
	p.listeners = nil
}

// remove closes the socket.
func (p *poller) remove(s *socket) {
	if s.fd < 0 {
		return
	}
	p.unwatch(s) // closing is not enough while a forked child shares the socket
	p.sockets.Delete(int32(s.fd))
	unix.Close(s.fd)
	s.fd = -1
	p.hot = slices.DeleteFunc(p.hot, func(other *socket) bool { return other == s })
}

// cool puts hot sockets back in the data set: all, or those that have been idle.
func (p *poller) cool(all bool) {
	p.hot = slices.DeleteFunc(p.hot, func(s *socket) bool {
		cold := all || s.served == 0
		if s.served = 0; cold {
			p.enterData(s, 0)
		}
		return cold
	})
}

func (p *poller) setArmed(armed bool) {
	var events uint32
	if p.armed = armed; armed {
		p.cool(true)
		events = unix.EPOLLIN
	}
	_ = control(p.doorbell, unix.EPOLL_CTL_MOD, p.data, events) // allocates nothing, so cannot fail
}

func (p *poller) unwatch(s *socket) {
	if s.epoll == p.data {
		p.cold--
	}
	if s.epoll != noSet {
		_ = control(s.epoll, unix.EPOLL_CTL_DEL, s.fd, 0) // it is a member
	}
	s.epoll = noSet
}

// trust moves a socket to the data set.
func (p *poller) trust(s *socket) {
	p.unwatch(s)
	p.enterData(s, 0)
}

// enterData outlasts a kernel that has no room in the set, by serving the socket from a timer.
func (p *poller) enterData(s *socket, waited time.Duration) {
	err := control(p.data, unix.EPOLL_CTL_ADD, s.fd, s.events)
	if err == nil {
		s.epoll = p.data
		p.cold++
		return
	}
	p.clock.After(watchPause, func() {
		if s.fd >= 0 {
			s.ready(readyNow(s.fd, s.events))
		}
		switch {
		case s.fd < 0:
		case waited < watchPatience:
			p.enterData(s, waited+watchPause)
		default:
			s.fail(WithRemedy(err))
		}
	})
}

// want changes the events that the socket is watched for.
func (p *poller) want(s *socket, events uint32) {
	if s.events != events && s.fd >= 0 {
		s.events = events
		if s.epoll != noSet {
			_ = control(s.epoll, unix.EPOLL_CTL_MOD, s.fd, events) // allocates nothing, so cannot fail
		}
	}
}

func (p *poller) Poll() (busy bool) {
	if p.rung.Load() {
		p.rung.Store(false)
		p.Disarm() // the wake-up that came with the ring has used the promise up
		if events := epollReady(p.doorbell, p.events[:]); len(events) > 0 {
			p.rung.Store(true) // what is left unread will not ring again
			p.serve(events)
			busy = true
		}
	}
	if p.polls++; p.polls%sweepEvery == 0 {
		p.cool(false)
	}
	for i := 0; i < len(p.hot); i++ { // a socket may close meanwhile
		s, events := p.hot[i], uint32(unix.EPOLLIN)
		if s.events != unix.EPOLLIN {
			events = readyNow(s.fd, s.events)
		}
		if events != 0 && s.ready(events) {
			s.served, busy = s.served+1, true
		}
	}
	return p.cold > 0 && p.serve(epollReady(p.data, p.events[:])) || busy
}

func (p *poller) serve(events []unix.EpollEvent) (busy bool) {
	for _, event := range events {
		if s := p.sockets.Get(event.Fd); s != nil && s.ready(event.Events) {
			busy = true
			p.warm(s)
		}
	}
	return busy
}

func (p *poller) warm(s *socket) {
	if s.served++; s.epoll == p.data && s.served >= hotAfter && len(p.hot) < maxHot && !p.armed {
		p.unwatch(s)
		p.hot = append(p.hot, s)
	}
}

func (p *poller) Arm() bool {
	if p.rung.Load() {
		return false
	}
	p.setArmed(true)
	if readyNow(p.doorbell, unix.EPOLLIN) != 0 {
		p.Disarm()
		p.rung.Store(true)
		return false
	}
	return true
}

func (p *poller) Disarm() {
	if p.armed {
		p.setArmed(false)
	}
}

func (p *poller) Close() error {
	p.StopListening()
	return errors.Join(p.file.Close(), unix.Close(p.data))
}
