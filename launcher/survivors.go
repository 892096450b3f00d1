//go:build unix

package launcher

import (
	"cmp"
	"fmt"
	"syscall"

	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/internal/boot/pmi"
)

// casualties is the account of a job under --keep-going.
type casualties struct {
	announced map[int]bool // the other ranks have been told
	ended     map[int]bool // counted, as a survivor or as dead
}

// toll is what the casualties of all jobs come to.
type toll struct {
	survivors int
	failure   verdict // of the first survivor that failed
	code      int     // of the first death
}

// keepsGoing is false once the job is being ended, by Abort or for any other reason.
func (r *run) keepsGoing() bool { return r.spec.KeepGoing && r.phase == running && !r.pending() }

// outliveRank tells the dead from the survivors, whose exit codes count. A rank is dead
// if it was killed, or if it failed or left in mid-job before it had closed its world.
func (r *run) outliveRank(rank int, status syscall.WaitStatus) {
	if r.casualties.ended[rank] {
		return // with its host
	}
	c, f := &r.toll, fromStatus(rank, status)
	closed := r.pmi.Finalized(rank)
	if status == 0 && r.pmi.Joined(rank) {
		f.code, f.reason = 1, pmi.Unclosed
	}
	if status.Signaled() || f.suspicion == struck || f.code != 0 && !closed {
		c.code = cmp.Or(c.code, f.code)
		r.say(r.describe(f) + "; the job goes on without it")
		r.announceLoss(f.reason, rank)
		return
	}
	if c.survivors++; f.code != 0 {
		c.failure.decide(f.code, r.describe(f))
	}
	if closed {
		r.pmi.Lose(rank)
		r.monitor.Ended(rank)
	} else {
		r.announceLoss("exited before Init", rank)
	}
}

// outliveHost counts a host's ranks as dead, and reports whether the job goes on.
func (r *run) outliveHost(h *host, why error) bool {
	if !r.keepsGoing() {
		return false
	}
	var ranks []int
	for _, member := range h.ranks {
		if !r.casualties.ended[member.Rank] {
			r.casualties.ended[member.Rank], ranks = true, append(ranks, member.Rank)
		}
	}
	if ranks != nil {
		r.toll.code = cmp.Or(r.toll.code, 1)
		r.say(fmt.Sprintf("lost host %s: %v; the job goes on without %s", h.name, why, oob.Ranks(ranks)+r.ofJob()))
		r.announceLoss("was lost with host "+h.name, ranks...)
	}
	return true
}

// announceLoss sees to it that no rank waits for these.
func (r *run) announceLoss(reason string, ranks ...int) {
	loss := oob.Loss{Reason: reason}
	for _, rank := range ranks {
		if !r.casualties.announced[rank] {
			r.casualties.announced[rank], loss.Ranks = true, append(loss.Ranks, rank)
		}
	}
	if loss.Ranks != nil {
		r.monitor.Lose(loss)
		r.tellOtherJobs(loss)
	}
	for _, rank := range loss.Ranks {
		r.pmi.Lose(rank)
		r.abandonSpawns(rank)
	}
}

func (r *run) tellOtherJobs(loss oob.Loss) {
	loss.Job = r.pmi.JobID()
	for _, other := range r.jobs {
		if other != r && loss.Job != 0 && other.pmi.JobID() != 0 {
			other.monitor.LoseOthers(loss)
		}
	}
}

func (r *run) judgeSurvivors() {
	switch c := &r.toll; {
	case c.failure.decided:
		r.verdict.decide(c.failure.code, c.failure.message)
	case c.survivors == 0 && c.code != 0:
		r.verdict.decide(c.code, "no rank survived")
	}
}
