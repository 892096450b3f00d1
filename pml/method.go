package pml

import (
	"math/bits"
	"slices"
	"time"
)

// Method is a way to move the data of a rendezvous.
type Method uint8

// The methods. Auto leaves the choice to the engine.
const (
	Auto      Method = iota
	Shared           // the receiver gets one half while the sender puts the other
	Fragments        // the data is pipelined through frames
	Get              // the receiver reads the sender's memory
	Put              // the sender writes the receiver's memory
)

func (m Method) String() string { return [...]string{"auto", "shared", "fragments", "get", "put"}[m] }

// chooseMethod is the receiver's decision.
func (e *Engine) chooseMethod(r *request, m *message) Method {
	p, size := r.peer, r.result.Stored
	if size == 0 {
		return Fragments
	}
	t := p.tuner(m.size)
	switch i := slices.IndexFunc(p.lanes, func(l *lane) bool { return l.serves(m.module) }); {
	case len(m.data) == 0 || i < 0 || !r.plain():
		t.last = Fragments
	case e.cfg.Method != Auto:
		t.last = e.cfg.Method
	case !p.lanes[i].CPUCopy:
		t.last = Get
	case p.incoming > 0:
		t.last = t.best // transfers that overlap cannot be timed
	default:
		t.last = t.next()
		r.timedBy, r.started = t, e.cfg.Now()
	}
	return t.last
}

// tuner finds the fastest method for one peer and one power of two of sizes. Which
// that is depends on whether the two CPUs share a cache, and that changes as the
// scheduler moves them. So a contest is held again from time to time.
type tuner struct {
	best, last Method
	cost       [Put]float64 // the least time per byte in the latest contest
	samples    int          // taken in this contest
	rest       int          // transfers until the next contest
	slow       int          // transfers in a row that took far longer than in the contest
}

const (
	// A method's first run pays for the cache state that the one before left.
	runsPerMethod = 3
	contestRuns   = runsPerMethod * int(Put-Shared)
	// Resting this long for each run's worth of time lost keeps contests to 1% of the time.
	restPerRunLost = 100
	slowRuns       = 16
)

func (p *peer) tuner(size int) *tuner {
	class := bits.Len(uint(size))
	t := p.tuners[class]
	if t == nil {
		if p.tuners == nil {
			p.tuners = map[int]*tuner{}
		}
		t = &tuner{best: Shared}
		p.tuners[class] = t
	}
	return t
}

func (t *tuner) next() Method {
	if t.rest > 0 {
		return t.best
	}
	return Shared + Method(t.samples/runsPerMethod)
}

func (t *tuner) record(m Method, took time.Duration, size int) {
	cost := float64(max(took, 1)) / float64(size)
	if t.rest > 0 {
		t.rest--
		if t.slow++; cost < 2*t.cost[m] {
			t.slow = 0
		} else if t.slow == slowRuns {
			t.rest, t.slow = 0, 0
		}
		return
	}
	if t.samples%runsPerMethod == 0 || cost < t.cost[m] {
		t.cost[m] = cost
	}
	if t.samples++; t.samples < contestRuns {
		return
	}
	least := slices.Min(t.cost[Shared:])
	t.best, t.samples = Shared+Method(slices.Index(t.cost[Shared:], least)), 0
	lost := 1.0
	for _, c := range t.cost[Shared:] {
		lost += runsPerMethod * min(c/least-1, 4)
	}
	t.rest = int(restPerRunLost * lost)
}
