//go:build unix

package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"syscall"

	"github.com/rankwire/rankwire/internal/launch/console"
	"github.com/rankwire/rankwire/internal/launch/control"
)

// host is the launcher's view of an agent.
type host struct {
	*node
	ranks        []control.Rank
	scratch      string // the agent's temporary folder
	netInterface string // as the host file names it

	ready  bool
	called bool // it owes an answer to a Sync
	done   bool // the agent has cleaned up
}

func (r *run) addHost(name string, route control.Route) *host {
	h := &host{node: r.addNode(name, route)}
	h.agent, r.hosts = h, append(r.hosts, h)
	return h
}

// expects reports whether an agent in order could have sent f.
func (r *run) expects(h *host, f control.Frame) bool {
	switch f.Kind {
	case control.Built:
		return h == r.local && r.building > 0
	case control.Ready:
		return !h.ready
	case control.Credit:
		return r.input != nil && r.input.host == h && len(r.input.window) > 0
	case control.PMI, control.OOB, control.OOBClosed, control.Stdout, control.Stderr, control.Hangup, control.Exit, control.Killed:
		return r.phase > starting && f.Rank < len(r.placement.Host) && r.hostOf(f.Rank) == h
	}
	return true
}

// fromAgent handles a frame from an agent.
func (r *run) fromAgent(h *host, f control.Frame) {
	if !r.expects(h, f) {
		r.lost(h, fmt.Errorf("its agent sent a frame out of place (kind %d, rank %d)", f.Kind, f.Rank))
		return
	}
	switch f.Kind {
	case control.Built:
		r.built(f.Value, string(f.Data))
		if r.building--; r.building == 0 {
			r.prepare()
		}
	case control.Scratch:
		h.scratch = string(f.Data)
	case control.Ready:
		h.ready = true
		if r.surveyed != nil {
			r.learn(h, f.Data)
		}
		switch r.unready--; {
		case r.unready > 0 || r.phase != starting:
		case r.surveyed != nil:
			r.kill()
		default:
			r.start()
		}
	case control.Failed:
		if !r.outliveHost(h, errors.New(string(f.Data))) {
			r.fail(cmp.Or(f.Value&0xff, 1), r.about(h)+string(f.Data))
		}
	case control.Notice:
		r.say(r.about(h) + string(f.Data))
	case control.PMI:
		if failure := r.pmi.Handle(f.Rank, string(f.Data), replies{h, f.Rank}); failure != nil {
			r.rankFailed(fromPMI(failure))
		}
		r.heedOutcomes()
	case control.OOB:
		r.heard(h, f)
	case control.OOBClosed:
		if r.monitor.Detach(f.Rank) && r.keepsGoing() {
			r.announceLoss("died", f.Rank)
		}
	case control.Stdout:
		r.output(h, console.Stdout, f)
	case control.Stderr:
		r.output(h, console.Stderr, f)
	case control.Credit:
		r.input.credit()
	case control.Hangup:
		if r.pmi.Joined(f.Rank) {
			r.verdict.note(r.process(f.Rank))
		}
	case control.Exit:
		r.exited(f.Rank, syscall.WaitStatus(f.Value))
	case control.Killed:
		r.killed = append(r.killed, f.Rank)
	case control.Done:
		h.done = true
		r.answered(h)
	case control.Sync:
		r.answered(h)
	default:
		r.lost(h, fmt.Errorf("its agent sent a frame of unknown kind %d", f.Kind))
	}
}

// replies carries the PMI server's lines to one rank.
type replies struct {
	host *host
	rank int
}

func (w replies) Write(line []byte) (int, error) {
	w.host.send(control.Frame{Kind: control.PMI, Rank: w.rank, Data: append([]byte(nil), line...)})
	return len(line), nil
}
