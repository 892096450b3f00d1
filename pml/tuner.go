package pml

import (
	"math/bits"
	"slices"
	"time"

	"github.com/rankwire/rankwire/internal/mem/bulk"
)

// Method is a way to move the data of a rendezvous.
type Method uint8

// The methods. Auto leaves the choice to the engine.
const (
	Auto      Method = iota
	Shared           // the receiver gets one half while the sender puts the other
	Fragments        // the data is pipelined through frames
	Bypass           // the same here. The setting of that name also has shm write the frames past the cache
	Get              // the receiver reads the sender's memory
	Put              // the sender writes the receiver's memory
)

func (m Method) String() string {
	return [...]string{"auto", "shared", "fragments", "bypass", "get", "put"}[m]
}

func (m Method) byRDMA() bool { return m != Fragments && m != Bypass }

// chooseMethod is the receiver's decision.
func (z *rendezvous) chooseMethod(r *request, m *message) Method {
	if r.result.Stored == 0 {
		return Fragments
	}
	p, cfg := r.peer, &z.e.cfg
	t, via := p.tuners.get(m.size, r.combine != nil), p.best
	i := slices.IndexFunc(p.lanes, func(l *lane) bool { return l.serves(m.module) })
	if i >= 0 {
		via = p.lanes[i]
	}
	switch {
	case cfg.Method != Auto:
		t.last = cfg.Method
	case !via.CPUCopy || m.size <= via.EagerLimit:
		t.last = Get
	default:
		t.last = t.current
		r.transfer.timedBy, r.transfer.trial, r.transfer.started = t, t.current, cfg.Now()
	}
	if t.last.byRDMA() && (len(m.data) == 0 || i < 0 || !r.plain() && !r.mayStage()) {
		t.last = Fragments
	}
	return t.last
}

// mayStage reports whether a reduction has room for its whole message, which RDMA needs.
// One that no cache holds would only pass through memory once more.
func (r *request) mayStage() bool {
	return r.combine != nil && len(r.step.Dst) < beyondCaches && !bulk.Overlap(r.step.Dst, r.step.A)
}

// tuner finds the fastest method for one peer and one power of two of sizes. Which that
// is depends on whether the two CPUs share a cache, which changes as the scheduler moves
// them, and on what the program does with its buffers: a method that leaves the data in
// the wrong cache is paid for later. So it times whole cycles, from the end of one
// transfer to the end of the next, and probes all methods again from time to time.
//
// In an exchange, a method pays only if both ranks use it. So probes start at multiples
// of a power of two of samples, where those of two ranks meet.
type tuner struct {
	current, last Method
	trials        int          // ended in this probe
	cost          [Put]float64 // the least time per byte in it
	samples       int
	period        int // of probes, in samples; 0 during one
	slow          int // samples in a row that took far longer than in the probe

	// A sample is a few transfers by the current method.
	transfers int
	settled   bool
	bytes     int
	took      time.Duration
	lastEnd   time.Duration
}

// candidates are in the order of their trials. Buffers are still warming up in the first
// probes, which favours the last: so that is the one which is never far from the best.
var candidates = [...]Method{Get, Shared, Fragments}

const (
	// A moment of noise can spoil a trial that is shorter than this, so those are made twice.
	longTrial = time.Millisecond
	// RDMA must win by this much. It leaves the sender's buffer in a wrong cache, which a cycle can miss.
	rdmaMargin   = 1.1
	sampleBytes  = 4 << 20
	beyondCaches = 16 << 20
	maxSample    = 8
	// Resting this long for each sample's worth of time lost keeps probes to 1% of the time.
	restPerSampleLost = 100
	leastPeriod       = 8
	slowSamples       = 4
	// A cycle this many times its transfer is mostly computing, whose noise would decide.
	maxCycle = 8
)

// tuners has one for each class of transfers that a peer has sent.
type tuners map[sizeAndUse]*tuner

type sizeAndUse struct {
	power    uint8
	combined bool
}

func power(size int) uint8 { return uint8(bits.Len(uint(size))) }

func (all *tuners) get(size int, combined bool) *tuner {
	class := sizeAndUse{power(size), combined}
	t := (*all)[class]
	if t == nil {
		if t = newTuner(); combined {
			t.samples = leastPeriod / 2 // out of step with the gathering that follows, which may be best by another method
		}
		if *all == nil {
			*all = tuners{}
		}
		(*all)[class] = t
	}
	return t
}

// newTuner starts with a sample that only touches the memory.
func newTuner() *tuner { return &tuner{current: Fragments, period: 1} }

// record notes a transfer that has just ended. Others from that peer may be under way.
func (t *tuner) record(m Method, start, end time.Duration, size int, others bool) {
	cycle := min(end-t.lastEnd, maxCycle*(end-start))
	if t.lastEnd = end; size >= beyondCaches && !others {
		cycle = end - start // no cache holds it, and the answer to the last transfer went by the last method
	}
	if m != t.current {
		return
	}
	// The first few pay for the cache state that another method left, unless they are too large for any cache.
	if t.transfers++; t.settled || t.transfers > maxSample || size >= beyondCaches {
		t.bytes, t.took = t.bytes+size, t.took+cycle
	}
	t.settled = t.settled || !others
	// Transfers that overlap end in bursts, so a sample takes in all that have started, within reason.
	if t.bytes < sampleBytes && t.transfers <= maxSample || others && t.transfers < 16*maxSample {
		return
	}
	cost := float64(max(t.took, 1)) / float64(t.bytes)
	if t.samples++; t.period > 0 {
		t.watch(cost)
	} else {
		t.judge(cost)
	}
	t.transfers, t.bytes, t.took, t.settled = 0, 0, 0, false
}

// watch calls the next probe when it is due, or when things have changed.
func (t *tuner) watch(cost float64) {
	if t.slow++; cost < 1.5*t.cost[t.current] {
		t.slow = 0
	}
	if t.samples%t.period == 0 || t.slow >= slowSamples && t.samples%leastPeriod == 0 {
		t.period, t.slow, t.current = 0, 0, candidates[0]
	}
}

func (t *tuner) judge(cost float64) {
	if t.trials < len(candidates) || cost < t.cost[t.current] {
		t.cost[t.current] = cost
	}
	if t.trials++; t.trials%len(candidates) != 0 || t.trials == len(candidates) && t.took < longTrial {
		t.current = candidates[t.trials%len(candidates)]
		return
	}
	if t.current, t.trials = Get, 0; t.cost[Shared] < t.cost[Get] {
		t.current = Shared
	}
	if t.cost[Fragments] < rdmaMargin*t.cost[t.current] {
		t.current = Fragments
	}
	lost := 0.25
	for _, m := range candidates {
		lost += 2 * min(max(t.cost[m]/t.cost[t.current]-1, 0), 2)
	}
	// Buffers settle slowly, into caches and onto huge pages, so the first probes follow each other soon.
	t.period = max(1<<bits.Len(uint(min(int(restPerSampleLost*lost), t.samples))), leastPeriod)
}
