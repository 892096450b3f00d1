//go:build unix

package observe

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

func notifyOfDemands(c chan<- os.Signal) { signal.Notify(c, syscall.SIGUSR1) }

// cpuTime returns what the process has used.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
