package pml_test

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/pml"
)

// world runs real engines over a simulated network and clock. Each rank's program is
// a coroutine, which gives way whenever its engine polls. So blocking calls run as
// they are, one thing happens at a time, and the seed decides everything.
type world struct {
	*rand.Rand
	network
	now     int
	ranks   []*rank
	names   []btl.Name
	awake   []*rank
	faults  int    // of RDMA
	trail   uint64 // a hash of when each frame was sent
	failure error
	strict  bool

	// mishap may kill a rank or cut a link, between any two polls.
	mishap func()
}

type rank struct {
	w      *world
	id     int
	engine *pml.Engine
	module

	resume  func() (struct{}, bool)
	stop    func()
	yield   func(struct{}) bool
	quiet   int // polls in a row in which nothing happened or was due
	asleep  bool
	dead    bool
	drained bool

	frames, bytes int // that it has sent
}

// killed unwinds the coroutine of a rank.
type killed struct{}

func newWorld(random *rand.Rand, n int, net network, cfg pml.Config) *world {
	w := &world{Rand: random, network: net, strict: cfg.Strict, mishap: func() {}}
	cfg.Spin, cfg.Now = time.Hour, func() time.Duration { return time.Duration(w.now / 16) }
	for id := range n {
		r := &rank{w: w, id: id}
		r.module = module{r: r, links: map[int][]*endpoint{}, regions: map[uint64][]byte{}}
		cfg.Self = btl.Name{Rank: int32(id)}
		cfg.Need = func(peer btl.Name) {
			r.post(w.later(), func() { r.engine.ConnectLocked(peer, []pml.Route{{Module: &r.module}}) })
		}
		r.engine = pml.NewUnattended(cfg)
		r.engine.ComputeBy(func(compute func()) { r.post(w.later(), compute) })
		r.engine.Expect(0)
		r.engine.AddModule(&r.module)
		w.ranks, w.names = append(w.ranks, r), append(w.names, cfg.Self)
	}
	return w
}

func (w *world) failf(format string, args ...any) {
	if w.failure == nil {
		w.failure = fmt.Errorf("at step %d: %s", w.now, fmt.Sprintf(format, args...))
	}
}

// run returns when nothing more can happen.
func (w *world) run(program func(*rank), maxSteps int) error {
	for _, r := range w.ranks {
		r.resume, r.stop = iter.Pull(func(yield func(struct{}) bool) {
			r.yield = yield
			r.live(program)
		})
		defer r.engine.Abandon()
		defer r.stop()
	}
	w.awake = slices.Clone(w.ranks)
	for ; len(w.awake) > 0 && w.failure == nil; w.now++ {
		w.mishap()
		i := w.IntN(len(w.awake))
		r := w.awake[i]
		if !r.dead {
			r.resume()
		}
		if r.asleep = r.dead || r.quiet > 2 && len(r.inbox) == 0 && !r.engine.NeedsPolls(); r.asleep {
			w.awake[i] = w.awake[len(w.awake)-1]
			w.awake = w.awake[:len(w.awake)-1]
		}
		if w.now == maxSteps {
			w.failf("the ranks never come to rest")
		}
	}
	for _, r := range w.survivors() {
		if !r.drained {
			w.failf("rank %d hangs", r.id)
		} else if err := r.engine.Leaks(); err != nil || len(r.regions) > 0 {
			w.failf("rank %d leaks %d regions, and %v", r.id, len(r.regions), err)
		}
	}
	return w.failure
}

func (r *rank) live(program func(*rank)) {
	defer func() {
		if cause := recover(); cause != (killed{}) {
			r.w.failf("rank %d: panic: %v\n%s", r.id, cause, debug.Stack())
		}
	}()
	program(r)
	r.quiet = 0
	r.engine.Drain()
	for r.drained = true; ; { // as in the launcher's last barrier
		r.engine.PollOnce()
	}
}

func (w *world) survivors() []*rank {
	return slices.DeleteFunc(slices.Clone(w.ranks), func(r *rank) bool { return r.dead })
}

// kill ends a rank. Some of what it has sent may still arrive, and the launcher tells everybody.
func (w *world) kill(victim *rank) {
	victim.dead = true
	for _, r := range w.survivors() {
		for _, ep := range r.links[victim.id] {
			ep.severed = ep.severed || w.IntN(2) == 0
			ep.post(func() { ep.end(errors.New("the peer died")) })
		}
		r.post(w.later()+w.IntN(200), func() { r.engine.LoseLocked(w.names[victim.id], errors.New("the launcher says so")) })
	}
}

// cut breaks one lane between two ranks, if both know of another that works.
func (w *world) cut(a, b *rank) {
	whole := slices.DeleteFunc(slices.Clone(a.links[b.id]), func(ep *endpoint) bool {
		return ep.severed || ep.handler == nil || ep.far.handler == nil
	})
	if len(whole) < 2 {
		return
	}
	near := whole[w.IntN(len(whole))]
	for _, ep := range []*endpoint{near, near.far} {
		ep.severed = true
		ep.due += w.IntN(300)
		ep.post(func() { ep.end(errors.New("the link fell silent")) })
	}
}
