//go:build unix

package proctree

import (
	"os"
	"os/signal"
	"syscall"
)

// NotifyEndings sends c the signals that ask this process to end, but for those that it was started to
// ignore, by nohup or by a script's "&". Those are caught and dropped, so that children, to which
// an ignored signal would pass, can still be sent them. Call it once.
func NotifyEndings(c chan<- os.Signal) {
	dropped := make(chan os.Signal, 1)
	// Go's runtime has taken SIGQUIT over, and does not say how it was. Shells ignore it with SIGINT.
	for s, ignored := range map[syscall.Signal]bool{
		syscall.SIGTERM: false, syscall.SIGHUP: signal.Ignored(syscall.SIGHUP),
		syscall.SIGINT: signal.Ignored(syscall.SIGINT), syscall.SIGQUIT: signal.Ignored(syscall.SIGINT),
	} {
		if ignored {
			signal.Notify(dropped, s)
		} else {
			signal.Notify(c, s)
		}
	}
}
