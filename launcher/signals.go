//go:build unix

package launcher

import (
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/rankwire/rankwire/internal/launch/proctree"
)

// catchSignals takes over the signals that rankrun acts on. Those that are ignored stay so.
func catchSignals() <-chan os.Signal {
	c := make(chan os.Signal, 8)
	proctree.NotifyEndings(c)
	signal.Notify(c, syscall.SIGPIPE, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGCONT)
	if !kernelIgnores(syscall.SIGTSTP) {
		signal.Notify(c, syscall.SIGTSTP)
	}
	return c
}

// kernelIgnores is for a signal that Go's runtime neither takes over nor knows to be ignored.
// It is false where there is no /proc.
func kernelIgnores(s syscall.Signal) bool {
	status, _ := os.ReadFile("/proc/self/status")
	_, text, _ := strings.Cut(string(status), "\nSigIgn:")
	var mask uint64
	_, err := fmt.Sscanf(text, "%x", &mask)
	return err == nil && mask>>(s-1)&1 == 1
}
