package main

import (
	"time"

	"golang.org/x/sys/unix"
)

// usage returns the process's CPU time, and its peak resident size in bytes.
func usage() (time.Duration, int64) {
	var u unix.Rusage
	if err := unix.Getrusage(unix.RUSAGE_SELF, &u); err != nil {
		panic(err)
	}
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()), int64(u.Maxrss) << 10 //nolint:unconvert // narrower on 32-bit systems
}
