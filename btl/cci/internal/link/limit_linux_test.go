//go:build !portable

package link

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func openTCP(t *testing.T) *tcpNetwork {
	n, err := NewTCP(NewClock(func() {}))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, n.Close()) })
	return n.(*tcpNetwork)
}

func (n *tcpNetwork) until(t *testing.T, cond func() bool) {
	t.Helper()
	require.Eventually(t, func() bool { n.clock.Expire(); n.Poll(); return cond() }, 20*time.Second, time.Millisecond)
}

func TestListenerRestsAfterAnyFailedAcceptAndThenWorks(t *testing.T) {
	n, loopback := openTCP(t), netip.MustParseAddr("127.0.0.1")
	var accepted Link
	at, err := n.Listen(loopback, func(l Link) { accepted = l })
	require.NoError(t, err)
	dialled, _, err := dialSocket(unix.SOCK_STREAM, loopback, at, func(int) {})
	require.NoError(t, err)
	defer unix.Close(dialled)

	listener := n.listeners[0]
	fd := listener.fd
	listener.fd = dialled // on which accept fails, and leaves the caller queued
	listener.ready(unix.EPOLLIN)
	listener.fd = fd
	assert.Zero(t, listener.events)

	n.until(t, func() bool { return accepted != nil && listener.events == unix.EPOLLIN })
	accepted.Close()
}

func TestLinkThatCannotBeWatchedForAWhileIsStillServed(t *testing.T) {
	n := openTCP(t)
	fd, err := unix.Eventfd(1, unix.EFD_CLOEXEC)
	require.NoError(t, err)
	served := 0
	s := &socket{
		ready: func(events uint32) bool { served += int(events & unix.EPOLLIN); return false },
		fail:  func(err error) { t.Errorf("the link was lost: %v", err) },
	}
	require.NoError(t, n.add(s, fd))
	defer n.remove(s)

	require.NoError(t, control(n.data, unix.EPOLL_CTL_ADD, fd, 0)) // so that adding it fails
	n.trust(s)
	n.until(t, func() bool { return served >= 3 })
	require.NoError(t, control(n.data, unix.EPOLL_CTL_DEL, fd, 0))
	n.until(t, func() bool { return n.cold == 1 })
}
