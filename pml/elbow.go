package pml

import "time"

// The kernel may leave two ranks on one CPU for a long time although another is free,
// since both are always ready to run. The sign is that message after message comes just
// when a poller first yields. The rank then moves to another CPU.

type elbowRoom struct {
	streak   int // of such messages
	lastSign time.Duration
	switches int64 // the count when the streak looked real
}

const (
	realStreak = 3
	streakGap  = time.Millisecond
)

func (e *Engine) noteAnswerToYield(now time.Duration) {
	room := &e.elbowRoom
	if now-room.lastSign > streakGap {
		room.streak = 0
	}
	room.lastSign = now
	// Ranks differ in patience, or both would move and meet again.
	switch room.streak++; room.streak {
	case realStreak:
		room.switches = contextSwitches()
	case 2*realStreak + 2*int(e.cfg.Self.Rank%8):
		if room.streak = 0; contextSwitches()-room.switches >= realStreak {
			leaveCPU()
		}
	}
}
