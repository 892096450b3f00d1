package rma

// The lock word has the number of readers in its low half, and above that 1 + the
// rank of the writer.
const (
	writerShift = 32
	readers     = 1<<writerShift - 1
	// wanted holds new readers back for a writer. It is only a hint, because that writer may give up.
	wanted = 1 << 63
)

// What tryLock returns, other than the rank of the writer.
const (
	acquired = -1
	shared   = -2 // readers have the lock
	reserved = -3 // it is free, but kept for a writer
)

// LockMode is how a lock is taken.
type LockMode uint8

// The modes. barge is Read by a reader that has waited long enough for a reserved lock's writer.
const (
	Read LockMode = iota
	Write
	barge
)

// tryLock takes the lock for a rank, or says who is in the way.
func (p part) tryLock(rank int, mode LockMode) int {
	lock := &p.header().lock
	for {
		word := lock.Load()
		next, result := word+1, acquired
		switch writer := int(word &^ wanted >> writerShift); {
		case writer != 0:
			return writer - 1
		case mode == Write && word&readers == 0:
			next = uint64(rank+1) << writerShift
		case mode == Write:
			next, result = word|wanted, shared
		case word == wanted && mode == barge:
			next = 1
		case word == wanted:
			return reserved
		case word&wanted != 0:
			return shared
		}
		if lock.CompareAndSwap(word, next) {
			return result
		}
	}
}

// unlock gives up a lock that the caller holds.
func (p part) unlock(mode LockMode) {
	if lock := &p.header().lock; mode == Write {
		lock.Store(0)
	} else {
		lock.Add(^uint64(0))
	}
}
