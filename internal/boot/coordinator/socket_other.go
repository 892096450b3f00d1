//go:build !linux

package coordinator

import "time"

func limitRetransmission(uintptr, time.Duration) {}
