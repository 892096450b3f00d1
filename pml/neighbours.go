package pml

import "time"

// neighbours is what a poller knows of the other tasks that want its CPU.
//
// Where ranks outnumber CPUs, a poller yields at once, but only while that many are in
// fact running: most may be asleep, and a yield costs more than a message.
//
// The kernel may also leave two ranks on one CPU for a long time although another is
// free, since both are always ready to run. The sign is that message after message comes
// just when a poller first yields. The rank then moves to another CPU.
type neighbours struct {
	crowded bool
	yields  int // since the last census

	streak   int // of messages that answered a first yield
	lastSign time.Duration
	switches int64 // the count when the streak looked real
}

const (
	// A census costs a few yields. Spinning on a crowded host costs more, so that is found out sooner.
	crowdedCensus = 512
	roomyCensus   = 2
	realStreak    = 3
	streakGap     = time.Millisecond
)

func (e *Engine) noteYield() {
	n := &e.neighbours
	if n.yields++; e.cfg.Crowded != nil && (n.yields >= crowdedCensus || !n.crowded && n.yields >= roomyCensus) {
		n.crowded, n.yields = e.cfg.Crowded(), 0
	}
}

func (e *Engine) noteAnswerToYield(now time.Duration) {
	n := &e.neighbours
	if now-n.lastSign > streakGap {
		n.streak = 0
	}
	n.lastSign = now
	// Ranks differ in patience, or both would move and meet again.
	switch n.streak++; n.streak {
	case realStreak:
		n.switches = contextSwitches()
	case 2*realStreak + 2*int(e.cfg.Self.Rank%8):
		if n.streak = 0; contextSwitches()-n.switches >= realStreak {
			leaveCPU()
		}
	}
}
