package wire

import "fmt"

// Limit is a limit of the system that keeps a rank from making a link. It may pass,
// so a dialler tries again, and reports it only if it lasts. Zero means none.
type Limit uint8

// The limits.
const (
	LimitDescriptors Limit = iota + 1
	LimitFiles
	LimitMemory
	LimitWatches
	LimitPorts
)

func (l Limit) Error() string {
	switch l {
	case LimitDescriptors:
		return "the process is out of file descriptors, of which each lane takes one: raise ulimit -n"
	case LimitFiles:
		return "the host is out of open files: raise the sysctl fs.file-max"
	case LimitMemory:
		return "the kernel has no memory for a socket: free some, or raise the cgroup's memory.max"
	case LimitWatches:
		return "the user is out of epoll watches: raise the sysctl fs.epoll.max_user_watches"
	case LimitPorts:
		return "the host is out of ports: widen the sysctl net.ipv4.ip_local_port_range"
	}
	return fmt.Sprintf("a limit of the system, with code %d", uint8(l))
}

// AtPeer is the error for a limit that a listener has reported.
func (l Limit) AtPeer() error { return fmt.Errorf("at the peer, %w", l) }
