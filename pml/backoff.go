package pml

import (
	"context"
	"runtime"
	"time"
)

// What a poller does between polls that find nothing.

type spinOutcome uint8

const (
	spinning  spinOutcome = iota
	served                // the waiter is ready, or its context has ended
	displaced             // other goroutines are making the calls
	idle                  // there is no traffic
)

// spinState is how one spin has gone so far.
type spinState struct {
	calls        uint64 // progress.calls at its start
	polls        uint32
	worked, busy bool // the last poll found traffic; one since the last back-off did
	quietSince   time.Duration
	turns        int // back-offs since then
	yielded      bool
	answerDue    uint32 // the poll after its first yield
}

// backoff is what pollers know of the other tasks that want their CPU.
//
// On an oversubscribed host a poller yields at once, but only while that many tasks are
// in fact running: most may be asleep, and a yield costs more than a message. But
// the peer may be running on another CPU, so a brief poll comes first for as long as that pays.
//
// The kernel may also leave two ranks on one CPU for a long time although another is
// free, since both are always ready to run. The sign is that message after message comes
// just when a poller first yields. The rank then moves to another CPU.
type backoff struct {
	spunInVain       bool // and no wait has been served since
	oversubscribed   bool
	spins            bool // Config.Spin is not 0
	impatient        bool // that, or Config.Spin is 0
	skips, skipsLeft int  // waits that yield at once, after one that polled briefly in vain
	yields           int  // since the run queue was last read

	answers    int // in a row, to a first yield
	lastAnswer time.Duration
	switches   int64 // the count when those looked real
}

const (
	// After this long the peer may be waiting for our CPU, so the poller yields it.
	yieldAfter = 20 * time.Microsecond
	// On an oversubscribed host time passes while others run, so patience is counted in turns.
	oversubscribedTurns = 48
	// Behind a long run queue, those would keep the process's timers and other threads busy for seconds.
	longestTurns = 2 * time.Millisecond
	maxSkips     = 63
	// A sender outlasts its receiver's copy, within reason. Woken, it would often land on that rank's CPU.
	bytesPerSpin, maxSpins = 512 << 10, 32
	// A poller that has stepped aside for so many calls is in the callers' way.
	maxCallsBeside = 8

	// Reading the run queue costs a few yields. Spinning beside other tasks costs more, so that is found out sooner.
	yieldsToRecheck, yieldsToCheck = 512, 2
	realAnswers                    = 3
	answerGap                      = time.Millisecond
)

// backOff is the poller's pause. It lets other goroutines have the lock, and other processes the CPU.
func (p *progress) backOff(ctx context.Context, w *waiter, s *spinState) spinOutcome {
	if ctx != nil && ctx.Err() != nil || w == &p.daemon && p.woke {
		return served
	}
	p.collisions = 0
	if p.offerTurn(!w.sends && w != &p.daemon); p.buffered > 0 && (p.resuming > 0 || p.wanted()) {
		p.woke = false
		return displaced
	}
	now, patience := p.e.cfg.Now(), p.patience(w)
	if s.busy || s.turns == 0 {
		s.quietSince, s.turns, s.yielded, s.busy = now, 0, false, false
	}
	s.turns++
	quiet := now - s.quietSince
	if !s.worked && quiet >= patience && (!p.oversubscribed || patience == 0 || p.spunInVain || s.turns > oversubscribedTurns || quiet > longestTurns) {
		p.spunInVain = p.spunInVain || w != &p.daemon
		return idle
	}
	switch piling := p.piling; {
	case piling && !p.wanted():
		// The goroutine that would take them may be waiting for a P, or its thread for this CPU.
		schedule := p.buffered&(p.buffered-1) == 0
		p.piling = false
		if p.unlock(); schedule {
			runtime.Gosched()
		}
		osYield()
		p.lock()
	case p.woke:
		p.woke = false
		p.unlock()
		runtime.Gosched()
		p.lock()
	case p.wanted():
		p.piling = false
		p.unlock()
		p.lock()
	case !s.worked && (p.oversubscribed || quiet > yieldAfter):
		p.unlock()
		osYield()
		p.lock()
		p.noteYield(s)
	}
	switch {
	case w.ready:
		return served
	case p.poller != w && p.poller != nil && p.poller != &p.daemon || p.calls.Load()-s.calls > p.callsBeside() || p.e.phase == closed:
		return displaced
	}
	p.poller = w
	p.disarm()
	return spinning
}

// mayTry reports whether an impatient waiter is to poll briefly all the same.
func (b *backoff) mayTry() bool {
	b.skipsLeft = max(b.skipsLeft-1, -1)
	return b.skipsLeft < 0 && b.spins
}

func (p *progress) callsBeside() uint64 {
	if p.buffered > 0 {
		return 0
	}
	return maxCallsBeside
}

// patience is how long w polls in vain.
func (p *progress) patience(w *waiter) time.Duration {
	switch {
	case w == &p.daemon && (p.e.requests.moving == 0 || p.watchers == 0):
		return 0
	case w != &p.daemon && p.spunInVain:
		return p.e.cfg.Spin / 16
	case w != &p.daemon && !p.oversubscribed:
		return p.e.cfg.Spin * time.Duration(min(1+p.e.rendezvous.unseen/bytesPerSpin, maxSpins))
	}
	return p.e.cfg.Spin
}

func (p *progress) noteYield(s *spinState) {
	if !s.yielded && !p.oversubscribed {
		s.answerDue = s.polls + 1
	}
	s.yielded = true
	if p.yields++; p.e.cfg.Crowded != nil && (p.yields >= yieldsToRecheck || !p.oversubscribed && p.yields >= yieldsToCheck) {
		p.setOversubscribed(p.e.cfg.Crowded())
	}
}

func (p *progress) setOversubscribed(is bool) {
	p.spins = p.e.cfg.Spin > 0
	p.oversubscribed, p.impatient, p.yields = is, is || !p.spins, 0
}

func (p *progress) noteAnswerToYield() {
	now := p.e.cfg.Now()
	if now-p.lastAnswer > answerGap {
		p.answers = 0
	}
	p.lastAnswer = now
	// Ranks differ in patience, or both would move and meet again.
	switch p.answers++; p.answers {
	case realAnswers:
		p.switches = contextSwitches()
	case 2*realAnswers + 2*int(p.e.cfg.Self.Rank%8):
		if p.answers = 0; contextSwitches()-p.switches >= realAnswers {
			leaveCPU()
		}
	}
}
