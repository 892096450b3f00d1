//go:build unix

package launcher

import (
	"cmp"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/internal/boot/pmi"
)

// verdict is how the job ended.
//
// When a rank dies, its peers soon fail too, and their news can arrive first: from a nearer
// host, or past a wrapper script. So failures are gathered for a moment, and the culprit
// is the first of those that least look like a consequence.
type verdict struct {
	decided bool
	code    int
	message string

	culprit *rankFailure
	blame   string       // the culprit's failure, in words
	failed  map[int]bool // by process
	order   map[int]int  // by process: its place among those that showed signs of ending
}

type rankFailure struct {
	rank      int
	code      int
	reason    string
	suspicion suspicion
}

type suspicion int

const (
	// reported is an abort with code 1, which is how mpi.Main passes on any error. An abort
	// waits to be killed, so the deaths around it are not its effects.
	reported suspicion = iota
	exited
	// struck is a death by a signal that no lost peer brings about.
	struck
)

func fromStatus(rank int, status syscall.WaitStatus) rankFailure {
	f := rankFailure{rank, status.ExitStatus(), fmt.Sprint("exited with code ", status.ExitStatus()), exited}
	if status.Signaled() {
		f.code, f.reason = 128+int(status.Signal()), "was killed by "+signalName(status.Signal())
	}
	// A wrapper script passes a signal on as 128 plus its number.
	switch syscall.Signal(f.code - 128) {
	case syscall.SIGKILL, syscall.SIGTERM, syscall.SIGINT, syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGILL, syscall.SIGFPE:
		f.suspicion = struck
	}
	return f
}

func fromPMI(failure *pmi.Failure) rankFailure {
	f := rankFailure{failure.Rank, failure.Code, failure.Reason, exited}
	if failure.Aborted && failure.Code == 1 {
		f.suspicion = reported
	}
	return f
}

func signalName(s syscall.Signal) string {
	return fmt.Sprintf("signal %d (%s)", s, cmp.Or(unix.SignalName(s), "unnamed"))
}

// decide has no effect after the first time.
func (v *verdict) decide(code int, message string) {
	if !v.decided {
		v.decided, v.code, v.message = true, code, message
	}
}

// note records the first sign that a rank is ending.
func (v *verdict) note(rank int) {
	if v.order == nil {
		v.order = map[int]int{}
	}
	if _, ok := v.order[rank]; !ok {
		v.order[rank] = len(v.order)
	}
}

func (v *verdict) consider(f rankFailure) {
	// Only a rank's first failure counts: an exit follows every abort.
	if v.failed[f.rank] {
		return
	}
	if v.failed == nil {
		v.failed = map[int]bool{}
	}
	v.failed[f.rank] = true
	v.note(f.rank)
	if c := v.culprit; c == nil || cmp.Or(cmp.Compare(c.suspicion, f.suspicion), v.order[f.rank]-v.order[c.rank]) < 0 {
		v.culprit = &f
	}
}
