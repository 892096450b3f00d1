//go:build ucx && cgo && linux && !portable

package ucx

import (
	"errors"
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
// The set also holds the sockets of lifelines, each of which reports once after each watch.
type watcher struct {
	armed          atomic.Bool
	wake           func()
	ready          func(socket int)
	file           *os.File // owns epoll
	epoll, eventFD int
	running        sync.WaitGroup
}

// An unarmed UCX is silent, even about a dial, so the engine is asked to look this often.
const lookEvery = 200 * time.Millisecond

func newWatcher(eventFD int, wake func(), ready func(socket int)) (*watcher, error) {
	w := &watcher{wake: wake, ready: ready, eventFD: eventFD}
	var err error
	if w.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	err = errors.Join(
		w.watch(unix.EPOLL_CTL_ADD, eventFD),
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

func (w *watcher) watch(op, fd int) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT, Fd: int32(fd)}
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
			if int(e.Fd) == w.eventFD {
				w.ring()
			} else {
				w.ready(int(e.Fd))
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
	return w.watch(unix.EPOLL_CTL_MOD, w.eventFD) == nil
}

func (w *watcher) disarm() { w.armed.Store(false) }

// ring keeps the promise of an arm, if one stands.
func (w *watcher) ring() {
	if w.armed.Load() && w.armed.Swap(false) {
		w.wake()
	}
}

// drop closes a socket. Closing alone is not enough while a forked child shares it.
func (w *watcher) drop(socket int) {
	_ = unix.EpollCtl(w.epoll, unix.EPOLL_CTL_DEL, socket, nil)
	_ = unix.Shutdown(socket, unix.SHUT_RDWR)
	unix.Close(socket)
}

func (w *watcher) close() {
	w.file.Close()
	w.running.Wait()
}
