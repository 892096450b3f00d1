package exposed

// The lock word has the number of readers in its low half, and above that 1 + the
// rank of the writer.
const (
	writerShift = 32
	readers     = 1<<writerShift - 1
	// wanted holds new readers back for a writer. It is only a hint, because that writer may give up.
	wanted = 1 << 63
)

// What TryLock returns, other than the rank of the writer.
const (
	Acquired = -1
	Shared   = -2 // readers have the lock
	Reserved = -3 // it is free, but kept for a writer
)

// Mode is how a lock is asked for.
type Mode uint8

// The modes. Intrude is Read by a reader that has waited long enough for a reserved lock's writer.
const (
	Read Mode = iota
	Write
	Intrude
)

// TryLock takes the lock for a rank, or says who is in the way.
func (p Part) TryLock(rank int, mode Mode) int {
	lock := &p.header().lock
	for {
		word := lock.Load()
		next, result := word+1, Acquired
		switch writer := int(word &^ wanted >> writerShift); {
		case writer != 0:
			return writer - 1
		case mode == Write && word&readers == 0:
			next = uint64(rank+1) << writerShift
		case mode == Write:
			next, result = word|wanted, Shared
		case word == wanted && mode == Intrude:
			next = 1
		case word == wanted:
			return Reserved
		case word&wanted != 0:
			return Shared
		}
		if lock.CompareAndSwap(word, next) {
			return result
		}
	}
}

// Unlock gives up a lock that the caller holds.
func (p Part) Unlock(mode Mode) {
	if lock := &p.header().lock; mode == Write {
		lock.Store(0)
	} else {
		lock.Add(^uint64(0))
	}
}
