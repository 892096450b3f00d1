package observe

import (
	"time"

	"github.com/rankwire/rankwire/internal/boot/oob"
)

// watchdog looks at the engine now and then, so that finding a stall costs messages nothing.
// It counts looks and not time, which forgives a job that was suspended.
type watchdog struct {
	timer    *time.Timer
	period   time.Duration
	patience time.Duration // how long nothing may move
	motion   uint64
	quiet    time.Duration // for how long nothing has
	cpu      time.Duration // what the process had used by then
	stalled  bool          // the monitor has been told
}

func (o *Observer) startWatchdog() {
	o.patience = o.Settings.Stall
	o.period = max(o.patience/10, time.Millisecond)
	// Records go out each second, so that little is lost with a rank that is killed.
	if records := o.Settings.Stats || o.tracing(); records && (o.patience == 0 || o.period > time.Second) {
		o.period = time.Second
	} else if o.patience == 0 {
		return
	}
	o.timer = time.AfterFunc(o.period, o.look)
}

func (o *Observer) stopWatchdog() {
	if o.timer != nil {
		o.timer.Stop()
	}
}

func (o *Observer) look() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return
	}
	o.timer.Reset(o.period)
	o.Flush()
	if !o.stillWaiting() || o.patience == 0 {
		return
	}
	if o.quiet += o.period; o.quiet < o.patience || o.stalled {
		return
	}
	if o.busy() || o.phase == oob.Running && len(o.state().Waits) == 0 {
		o.quiet, o.cpu = 0, cpuTime()
		return
	}
	o.stalled = true
	o.send(oob.Message{Kind: oob.Stalled})
}

// stillWaiting starts the count again if anything has happened since the last look.
func (o *Observer) stillWaiting() bool {
	pulse := o.engine.Pulse()
	waiting := pulse.Watched || o.phase == oob.Leaving
	if waiting && pulse.Motion == o.motion && (!pulse.Transferring || !o.Settings.Check) {
		return true
	}
	if o.stalled && o.alone {
		o.patience *= 2 // one rank's long waits are often meant, and should not fill the log
	}
	o.motion, o.quiet, o.cpu, o.stalled = pulse.Motion, 0, cpuTime(), false
	return false
}

func (o *Observer) stillStalled() bool { return o.stalled && o.stillWaiting() }

// busy keeps checking from ending a job in which one goroutine waits while another computes.
func (o *Observer) busy() bool { return o.Settings.Check && cpuTime()-o.cpu > o.quiet/50 }
