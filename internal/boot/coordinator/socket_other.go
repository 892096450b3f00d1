//go:build !linux || portable

package coordinator

import (
	"fmt"
	"net"
	"time"
)

func limitRetransmission(uintptr, time.Duration) {}

// namespace tells apart machines that have one name, as laptops often do.
func namespace() string {
	addresses, _ := net.InterfaceAddrs() // without them, the name decides
	return fmt.Sprint(addresses)
}
