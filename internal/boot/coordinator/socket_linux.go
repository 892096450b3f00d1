package coordinator

import (
	"time"

	"golang.org/x/sys/unix"
)

// limitRetransmission is needed because keepalives pause while data is unacknowledged.
func limitRetransmission(fd uintptr, limit time.Duration) {
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(limit.Milliseconds())) // or the kernel's default holds
}
