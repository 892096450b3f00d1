package exposed

// The lock word has the number of readers in its low half, and above that 1 + the
// rank of the writer.
const (
	writerShift = 32
	readers     = 1<<writerShift - 1
	// wanted holds new readers back for a writer. It is only a hint, which a reader clears
	// when it finds the lock free, because that writer may have given up.
	wanted = 1 << 63
)

// What TryLock returns, other than the rank of the writer.
const (
	Acquired = -1
	Shared   = -2 // readers have the lock, or it is kept free for a writer
)

// TryLock takes the lock for a rank, or says who is in the way.
func (p Part) TryLock(rank int, exclusive bool) int {
	lock := &p.header().lock
	for {
		word := lock.Load()
		next, result := word+1, Acquired
		switch writer := int(word &^ wanted >> writerShift); {
		case writer != 0:
			return writer - 1
		case exclusive && word&readers == 0:
			next = uint64(rank+1) << writerShift
		case exclusive:
			next, result = word|wanted, Shared
		case word == wanted:
			next, result = 0, Shared
		case word&wanted != 0:
			return Shared
		}
		if lock.CompareAndSwap(word, next) {
			return result
		}
	}
}

// Unlock gives up a lock that the caller holds.
func (p Part) Unlock(exclusive bool) {
	if lock := &p.header().lock; exclusive {
		lock.Store(0)
	} else {
		lock.Add(^uint64(0))
	}
}
