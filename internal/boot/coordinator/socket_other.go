//go:build !linux || portable

package coordinator

import "time"

func limitRetransmission(uintptr, time.Duration) {}

func namespace() string { return "" }
