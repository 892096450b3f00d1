//go:build !portable

package coordinator

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// limitRetransmission is needed because keepalives pause while data is unacknowledged.
func limitRetransmission(fd uintptr, limit time.Duration) {
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(limit.Milliseconds())) // or the kernel's default holds
}

// namespace tells apart containers that have one name and no socket in common.
func namespace() string {
	kernel, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	network, _ := os.Readlink("/proc/self/ns/net")
	return string(kernel) + network
}
