//go:build unix && (!linux || portable)

package agent

import (
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/internal/launch/control"
)

// askForReports cannot tell which ranks SIGUSR1 would kill, and rankrun says so. Its own report needs no signal.
func (*agent) askForReports() {}

// stopReading ends a socket's input after a while, since macOS then discards what has not been read.
func stopReading(socket *os.File) {
	time.AfterFunc(linger, func() { _ = withFD(socket, func(fd int) error { return unix.Shutdown(fd, unix.SHUT_RD) }) })
}

// unread returns at least the number of bytes in a pipe.
func unread(int) (int, error) { return 1 << 20, nil }

// hangups finds the ranks that have closed their PMI sockets. Of those that do so
// at nearly the same time, it cannot tell which was the first.
type hangups struct {
	mu   sync.Mutex
	open []*rank
}

func newHangups() (*hangups, error) { return new(hangups), nil }

func (h *hangups) watch(r *rank) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.open = append(h.open, r)
	return nil
}

// notice follows the end of a rank's requests.
func (h *hangups) notice(conn *control.Conn) { h.report(conn) }

// report goes before any news of a failure, so that rankrun knows what preceded it.
func (h *hangups) report(conn *control.Conn) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.open = slices.DeleteFunc(h.open, func(r *rank) bool {
		polled := []unix.PollFd{{Events: unix.POLLIN}}
		_ = withFD(r.pmi, func(fd int) error { // after an error, the next report looks again
			polled[0].Fd = int32(fd)
			_, err := unix.Poll(polled, 0)
			return err
		})
		gone := polled[0].Revents&unix.POLLHUP != 0
		if gone {
			conn.Send(control.Frame{Kind: control.Hangup, Rank: r.id})
		}
		return gone
	})
}
