//go:build unix

package launcher

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/proctree"
	"github.com/rankwire/rankwire/internal/platform"
)

// phase only ever rises.
type phase int

const (
	starting  phase = iota
	running         // every agent was told to start its ranks
	settling        // a rank has failed; news of an earlier failure may be on its way
	ending          // the verdict is fixed, and the ranks were asked to end
	killing         // the agents were told to kill them
	concluded       // every agent is gone
)

const (
	settleTime = 100 * time.Millisecond
	rollTime   = time.Second
	reportTime = 2 * time.Second
	killGrace  = 6 * time.Second
	// echoTime is how soon a second SIGTERM is still the same request: timeout(1) signals its
	// child, and then the process group.
	echoTime = 100 * time.Millisecond

	exitTimeout = 124 // as timeout(1)
)

func (r *run) exited(rank int, status syscall.WaitStatus) {
	if r.pending() {
		r.exitedEarly(rank, status)
	} else if r.keepsGoing() {
		r.outliveRank(rank, status)
	} else if status != 0 {
		r.rankFailed(fromStatus(rank, status))
	} else if failure := r.pmi.Exited(rank); failure != nil {
		r.rankFailed(fromPMI(failure))
	} else {
		r.monitor.Ended(rank)
	}
	r.casualties.ended[rank] = true
	r.abandonSpawns(rank)
}

// rankFailed holds the rule that one failing rank ends the job.
func (r *run) rankFailed(f rankFailure) {
	if r.phase > settling {
		return
	}
	blame := r.describe(f)
	f.rank = r.process(f.rank)
	before := r.verdict.culprit
	if r.verdict.consider(f); r.verdict.culprit != before {
		r.verdict.blame = blame
	}
	r.settle()
}

// settle ends the job in a moment, and with it all others unless it is pending.
func (r *run) settle() {
	if r.pending() {
		r.end(syscall.SIGTERM)
		return
	}
	first := r.jobs[0]
	if first.phase < settling {
		r.after(settleTime, first.callRoll)
	}
	for _, j := range r.jobs {
		if j.pending() {
			j.callOff()
		}
		j.phase = max(j.phase, settling)
	}
}

// callRoll asks every agent for its last news, since on a busy host that may not be out yet.
func (r *run) callRoll() {
	for _, j := range r.jobs {
		if j.pending() {
			continue
		}
		for _, h := range j.hosts {
			if h.called = h.connected && !h.done; h.called {
				r.called++
			}
		}
		j.broadcast(control.Frame{Kind: control.Sync})
	}
	r.after(rollTime, func() { r.end(syscall.SIGTERM) })
}

func (r *run) answered(h *host) {
	if h.called {
		h.called = false
		if r.called--; r.called == 0 {
			r.end(syscall.SIGTERM)
		}
	}
}

// fail ends the job for a reason that lies outside its ranks.
func (r *run) fail(code int, message string) {
	r.verdict.decide(code, message)
	r.end(syscall.SIGTERM)
}

// end ends the job, and with it all others unless it is pending.
func (r *run) end(s syscall.Signal) {
	r.blameRank()
	if r.pending() {
		r.callOff()
		return
	}
	for _, j := range r.jobs {
		j.stop(s)
	}
}

// stop sends the ranks s, and kills them if that is not enough.
func (r *run) stop(s syscall.Signal) {
	switch {
	case r.phase >= ending:
		return
	case r.pending():
		r.callOff()
		return
	case r.phase == starting:
		r.kill()
		return
	}
	r.phase = ending
	r.broadcast(control.Frame{Kind: control.Signal, Value: int(s)})
	r.after(r.spec.Grace, func() {
		r.graceful = r.phase == ending
		r.kill()
	})
}

func (r *run) kill() {
	if r.phase >= killing {
		return
	}
	r.phase = killing
	r.broadcast(control.Frame{Kind: control.Kill})
	for _, n := range r.nodes {
		if n.route != control.Direct && (!n.greeted || n.agent != nil && !n.agent.ready) {
			n.disconnect() // ssh may be waiting for a network or a password
		}
	}
	r.after(killGrace, func() {
		for _, h := range r.hosts {
			if h.connected {
				r.say("gave up waiting for the agent on " + h.name)
			}
		}
		for _, n := range r.nodes {
			n.disconnect()
		}
	})
}

func (r *run) blameRank() {
	if f := r.verdict.culprit; f != nil {
		r.verdict.decide(f.code, r.verdict.blame)
	}
}

func (r *run) describe(f rankFailure) string {
	return fmt.Sprintf("rank %d%s on %s %s", f.rank, r.ofJob(), r.hostOf(f.rank).name, f.reason)
}

func (r *run) hostOf(rank int) *host { return r.hosts[r.placement.Host[rank]] }

// finish follows the end of a job's last agent.
func (r *run) finish() {
	r.phase = concluded
	r.nameKilled()
	if err := r.monitor.Close(); err != nil && r.verdict.decided {
		r.say(err.Error())
	} else if err != nil {
		r.verdict.decide(1, err.Error())
	}
	if r.local != nil && !r.local.done {
		r.unswept = append(r.unswept, r.local.scratch)
	}
}

// nameKilled tells the user whose work may not have been saved.
func (r *run) nameKilled() {
	if r.killed == nil {
		return
	}
	slices.Sort(r.killed)
	why := "at the second signal"
	if r.graceful {
		why = fmt.Sprintf("after a grace of %v; --grace gives ranks more time to end", r.spec.Grace)
	}
	r.say(fmt.Sprintf("had to kill %s%s %s", oob.Ranks(r.killed), r.ofJob(), why))
}

// conclude follows the end of all jobs, and returns rankrun's last line, if it has one.
func (r *run) conclude() string {
	r.blameRank()
	r.judgeSurvivors()
	r.finish()
	for _, scratch := range r.unswept {
		if err := errors.Join(proctree.KillAll(), os.RemoveAll(scratch)); err != nil {
			r.say(err.Error())
		}
	}
	if r.verdict.message == "" {
		return ""
	}
	return prefix + r.verdict.message
}

// lost ends the job without a host. That outranks the failure of ranks, which follows from it.
func (r *run) lost(h *host, err error) {
	if r.phase < ending && h != r.local {
		r.lostHosts = append(r.lostHosts, h.name)
	}
	switch {
	case r.outliveHost(h, err):
	case h.greeted:
		r.fail(1, fmt.Sprintf("lost host %s: %v", h.name, err))
	default:
		r.fail(1, fmt.Sprintf("cannot start ranks on host %s: %v", h.name, err))
	}
	h.disconnect()
}

func (r *run) timedOut() {
	if r.phase == concluded {
		return // the job ended in time, and only its reader is slow
	}
	r.blameRank()
	r.verdict.decide(exitTimeout, fmt.Sprintf("the job was ended at its timeout of %v", r.spec.Timeout))
	end := func() {
		r.hurried = true
		r.end(syscall.SIGTERM)
	}
	reporting := 0
	for _, j := range r.jobs {
		if j.phase != running || !j.monitor.Joined() {
			continue
		}
		reporting++
		j.monitor.Report("the ranks at the timeout", func() {
			r.events.Put(func() {
				if reporting--; reporting == 0 {
					end()
				}
			})
		})
	}
	if reporting == 0 {
		end()
	} else if len(r.jobs) > 1 {
		r.after(reportTime, end) // a spawned job that ends meanwhile gives no report
	}
}

func (r *run) signalled(s syscall.Signal) {
	switch s {
	case syscall.SIGPIPE: // the write that failed reports it
	case syscall.SIGUSR1, syscall.SIGUSR2:
		if s == syscall.SIGUSR1 && platform.Portable {
			r.say("SIGUSR1 is not passed on to the ranks, which needs Linux and a build without -tags portable; SIGUSR2 is")
		}
		for _, j := range r.jobs {
			if s == syscall.SIGUSR1 {
				j.monitor.Report("the ranks at SIGUSR1", func() {})
			}
			j.broadcast(control.Frame{Kind: control.Signal, Value: int(s)})
		}
	case syscall.SIGTSTP:
		r.suspend()
	case syscall.SIGCONT:
		for _, j := range r.jobs {
			j.tellAll(control.Frame{Kind: control.Resume})
		}
	default:
		if s == syscall.SIGTERM && r.terminated.IsZero() {
			r.terminated = time.Now()
		} else if s == syscall.SIGTERM && time.Since(r.terminated) < echoTime {
			return
		}
		again := r.hurried
		r.hurried = true
		r.verdict.decide(128+int(s), "the job was ended by "+signalName(s))
		r.end(s)
		if again {
			for _, j := range r.jobs {
				j.kill()
			}
		}
	}
}

// suspend passes Ctrl-Z on to the ranks, which the terminal cannot reach, and then stops too.
func (r *run) suspend() {
	if r.suspending > 0 {
		return
	}
	for _, j := range r.jobs {
		for _, n := range j.nodes {
			if n.connected && n.greeted {
				n.suspending = true
				r.suspending++
				n.send(control.Frame{Kind: control.Suspend})
			}
		}
	}
	r.stopIfLast()
}

func (r *run) suspended(n *node) {
	if n.suspending {
		n.suspending = false
		r.suspending--
		r.stopIfLast()
	}
}

func (r *run) stopIfLast() {
	if r.suspending == 0 {
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	}
}
