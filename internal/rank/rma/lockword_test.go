package rma

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// waiter tries as Lock does once it has waited long.
type waiter struct {
	rank   int
	mode   LockMode
	ticket uint32
}

func (w *waiter) gets(p part) bool {
	holder, ticket := p.tryLock(w.rank, w.mode, max(w.ticket, drawTicket))
	w.ticket = ticket
	return holder == acquired
}

func barges(p part, mode LockMode) bool {
	holder, _ := p.tryLock(0, mode, noTicket)
	return holder == acquired
}

func TestLockGoesToTheOldestWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, modes := range [][2]LockMode{{Write, Write}, {Write, Read}, {Read, Write}} {
			p, held := part{header: new(header)}, modes[0]
			older, younger := &waiter{rank: 1, mode: modes[1]}, &waiter{rank: 2, mode: Write}
			assert.True(t, barges(p, held))
			assert.False(t, older.gets(p))
			assert.False(t, younger.gets(p))
			assert.False(t, barges(p, held))
			p.unlock(held)
			assert.False(t, barges(p, held))
			assert.False(t, younger.gets(p))
			assert.True(t, older.gets(p))
			assert.False(t, younger.gets(p))
			p.unlock(older.mode)
			assert.False(t, barges(p, held))
			assert.True(t, younger.gets(p))
		}
	})
}

func TestClaimEndsWhenItsWaiterWithdrawsOrFallsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, leave := range []func(part, *waiter){
			func(p part, w *waiter) { p.tryLock(w.rank, withdraw, w.ticket) },
			func(part, *waiter) { time.Sleep((claimLasts + 1) * time.Millisecond) },
		} {
			p, w := part{header: new(header)}, &waiter{rank: 1, mode: Write}
			assert.True(t, barges(p, Read))
			assert.False(t, w.gets(p))
			assert.False(t, barges(p, Read))
			leave(p, w)
			assert.True(t, barges(p, Read))
		}
	})
}
