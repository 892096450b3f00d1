package pml

import (
	"time"

	"github.com/rankwire/rankwire/internal/mem/fifo"
)

// turns keeps the lock from changing hands at every call, when goroutines call faster than
// the engine or a lane can serve them. That would cost more than the calls do.
//
// A call that is one of several in a row to find the lock held is deferred. So is the return
// of a send that has waited for room, if another goroutine is already filling the lane again.
// It goes on when the goroutine that makes the calls has had its turn, has stopped, or waits for a message.
type turns struct {
	deferred        fifo.Ring[*waiter]
	turnStart, turn time.Duration
	collisions      int // in a row, with no long wait between them
	lastCollision   time.Duration
	blockedSenders  int // goroutines that wait for room in a lane
}

const (
	maxCollisions, collisionGap = 3, 20 * time.Microsecond
	// Turns start short, for a goroutine that has few calls to make, and grow to a time slice of Go's scheduler.
	firstTurn, longestTurn = time.Millisecond, 10 * time.Millisecond
)

// admit takes the lock for a call, by the slow way.
func (p *progress) admit() {
	collided := !p.tryLock()
	if collided {
		p.lock()
	}
	if !collided && p.deferred.Len() == 0 || p.poller != nil || p.e.phase == closed {
		return
	}
	if now := p.e.cfg.Now(); collided {
		if p.collisions++; now-p.lastCollision > collisionGap {
			p.collisions = 0
		}
		p.lastCollision = now
	}
	if p.collisions < maxCollisions && !p.offerTurn(false) {
		return
	}
	w := p.newWaiter(true)
	p.enqueue(w)
	p.unlock()
	<-w.bell
	p.resume()
	p.releaseWaiter(w)
}

func (p *progress) enqueue(w *waiter) {
	if p.deferred.Push(w); p.deferred.Len() == 1 {
		if now := p.e.cfg.Now(); now-p.turnStart > collisionGap || p.turn == 0 {
			p.turnStart, p.turn = now, firstTurn
		}
	}
	p.collisions = 0
	p.tickWithin(p.short)
}

// offerTurn lets a deferred call go on, now or else if the turn is over. It reports whether one does.
func (p *progress) offerTurn(now bool) bool {
	if p.deferred.Len() == 0 || p.resuming > 0 || !now && p.e.cfg.Now()-p.turnStart < p.turn {
		return false
	}
	if !now {
		p.turn = min(2*p.turn, longestTurn)
	}
	p.nextTurn()
	return true
}

func (p *progress) nextTurn() {
	p.turnStart, p.short, p.woke = p.e.cfg.Now(), shortTick, true
	p.resuming++
	p.flag()
	p.deferred.Pop().bell <- struct{}{}
}
