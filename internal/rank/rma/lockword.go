package rma

import "time"

// The lock word has the number of readers in its low half, and above that 1 + the
// rank of the writer.
//
// Whoever has waited long draws a ticket. The oldest ticket is in the upper half of the claim
// word, and keeps all others out. Its holder may die or be stopped, so the lower half says in
// milliseconds when it last tried, and the claim lapses.
const (
	writerShift = 32
	claimLasts  = 100 // milliseconds

	// Tickets are even.
	noTicket, drawTicket = 0, 1
)

// What tryLock returns, other than the rank of the writer.
const (
	acquired = -1
	shared   = -2 // readers have the lock
	reserved = -3 // it is free, but kept for an earlier waiter
)

// LockMode is how a lock is taken.
type LockMode uint8

// The modes. withdraw takes nothing, and ends a ticket's claim.
const (
	Read LockMode = iota
	Write
	withdraw
)

// tryLock takes the lock for a rank, or says who is in the way. It returns the ticket for the next try.
func (p part) tryLock(rank int, mode LockMode, ticket uint32) (holder int, _ uint32) {
	h := p.header
	for ticket == drawTicket {
		ticket = max(h.tickets.Add(2), drawTicket)
	}
	if mode == withdraw {
		h.endClaim(ticket)
		return reserved, noTicket
	}
	for first := h.isFirst(ticket); ; {
		word, next := h.lock.Load(), uint64(rank+1)<<writerShift
		switch writer := int(word >> writerShift); {
		case writer != 0:
			return writer - 1, ticket
		case word != 0 && (mode == Write || !first):
			return shared, ticket
		case !first:
			return reserved, ticket
		case mode == Read:
			next = word + 1
		}
		if h.lock.CompareAndSwap(word, next) {
			h.endClaim(ticket)
			return acquired, noTicket
		}
	}
}

// isFirst reports whether nobody has a better claim, and then makes or renews that of a ticket.
func (h *header) isFirst(ticket uint32) bool {
	for {
		claim, own := h.claim.Load(), uint64(0)
		if claim == 0 && ticket == noTicket {
			return true
		}
		// The clock is that of the part's host, whoever asks. A step in it only makes a claim lapse.
		now, oldest := uint32(time.Now().UnixMilli()), uint32(claim>>32)
		if claim != 0 && now-uint32(claim) <= claimLasts && (ticket == noTicket || int32(oldest-ticket) < 0) {
			return false
		}
		if ticket != noTicket {
			own = uint64(ticket)<<32 | uint64(now)
		}
		if h.claim.CompareAndSwap(claim, own) {
			return true
		}
	}
}

func (h *header) endClaim(ticket uint32) {
	if claim := h.claim.Load(); ticket != noTicket && uint32(claim>>32) == ticket {
		h.claim.CompareAndSwap(claim, 0) // or an older ticket has just replaced it
	}
}

// unlock gives up a lock that the caller holds.
func (p part) unlock(mode LockMode) {
	if lock := &p.header.lock; mode == Write {
		lock.Store(0)
	} else {
		lock.Add(^uint64(0))
	}
}
