//go:build ucx && cgo && linux

package ucx

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// watcher wakes the engine, from an epoll set that Go's netpoller watches.
//
// UCX's event descriptor counts in the set only once after each arm. Otherwise
// every TCP packet would wake a thread.
//
// The set also holds lifelines. UCX's shared memory notices a peer's death late,
// and never while the peer is a zombie. So each module listens on an abstract socket
// and accepts nobody. The kernel resets the waiting connections when it ends.
type watcher struct {
	armed          atomic.Bool
	wake           func()
	ended          func(instance uint64)
	file           *os.File // owns epoll
	epoll, eventFD int
	listener       int
	running        sync.WaitGroup
}

const (
	noLifeline = -1
	// An unarmed UCX is silent, even about a dial, so the engine is asked to look this often.
	lookEvery = 200 * time.Millisecond
	// workerEvent takes the place of an instance in the event of UCX's descriptor.
	workerEvent = 0
)

func lifelineOf(instance uint64) *unix.SockaddrUnix {
	return &unix.SockaddrUnix{Name: fmt.Sprintf("@rankwire-ucx-%016x", instance)}
}

func newSocket() (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	return fd, os.NewSyscallError("socket", err)
}

func newWatcher(eventFD int, instance uint64, wake func(), ended func(uint64)) (*watcher, error) {
	w := &watcher{wake: wake, ended: ended, eventFD: eventFD}
	var err error
	if w.listener, err = newSocket(); err != nil {
		return nil, err
	}
	if w.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		unix.Close(w.listener)
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	err = errors.Join(
		os.NewSyscallError("bind", unix.Bind(w.listener, lifelineOf(instance))),
		os.NewSyscallError("listen", unix.Listen(w.listener, 1<<16)),
		w.watch(unix.EPOLL_CTL_ADD, eventFD, workerEvent),
		unix.SetNonblock(w.epoll, true), // or NewFile keeps it from the netpoller
	)
	w.file = os.NewFile(uintptr(w.epoll), "ucx events")
	if err != nil {
		w.close()
		return nil, err
	}
	w.running.Go(w.run)
	return w, nil
}

func (w *watcher) watch(op, fd int, instance uint64) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT, Fd: int32(instance), Pad: int32(instance >> 32)}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(w.epoll, op, fd, &event))
}

// run ends when the file is closed.
func (w *watcher) run() {
	raw, err := w.file.SyscallConn()
	for err == nil && w.file.SetReadDeadline(time.Now().Add(lookEvery)) == nil {
		if err = raw.Read(w.collect); errors.Is(err, os.ErrDeadlineExceeded) {
			if err = nil; !w.armed.Load() {
				w.wake()
			}
		}
	}
}

func (w *watcher) collect(epoll uintptr) (done bool) {
	var events [16]unix.EpollEvent
	for {
		n, err := unix.EpollWait(int(epoll), events[:], 0)
		for _, e := range events[:max(n, 0)] {
			if instance := uint64(uint32(e.Fd)) | uint64(e.Pad)<<32; instance == workerEvent {
				w.ring()
			} else {
				w.ended(instance)
			}
		}
		if n < len(events) && !errors.Is(err, unix.EINTR) {
			return false
		}
	}
}

// arm follows UCX's own. An event that came in between is still there for epoll to find.
func (w *watcher) arm() bool {
	w.armed.Store(true)
	return w.watch(unix.EPOLL_CTL_MOD, w.eventFD, workerEvent) == nil
}

func (w *watcher) disarm() { w.armed.Store(false) }

// ring keeps the promise of an arm, if one stands.
func (w *watcher) ring() {
	if w.armed.Load() && w.armed.Swap(false) {
		w.wake()
	}
}

// follow returns a lifeline to a module of this host.
func (w *watcher) follow(instance uint64) (int, error) {
	fd, err := newSocket()
	if err != nil {
		return noLifeline, err
	}
	if err = unix.Connect(fd, lifelineOf(instance)); err == nil {
		if err = w.watch(unix.EPOLL_CTL_ADD, fd, instance); err == nil {
			return fd, nil
		}
	}
	unix.Close(fd)
	if errors.Is(err, unix.ECONNREFUSED) {
		return noLifeline, errPeerEnded
	}
	return noLifeline, nil // its backlog is full, say, which leaves UCX's own checks
}

func (w *watcher) unfollow(lifeline int) {
	if lifeline != noLifeline {
		// Closing is not enough while a forked child shares the socket.
		_ = unix.EpollCtl(w.epoll, unix.EPOLL_CTL_DEL, lifeline, nil)
		unix.Close(lifeline)
	}
}

func (w *watcher) close() {
	unix.Close(w.listener)
	w.file.Close()
	w.running.Wait()
}
