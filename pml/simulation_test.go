package pml_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/internal/rank/coll/algo"
	"github.com/rankwire/rankwire/pml"
	"github.com/stretchr/testify/require"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed of the simulation")
	seeds     = flag.Uint64("seeds", 200, "how many seeds to simulate")
)

func TestSimulation(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		_, err := simulate(seed)
		require.NoError(t, err, "replay it with: go test ./pml -run 'TestSimulation$' -seeds 1 -seed %d", seed)
	}
}

func TestSimulationReplaysExactly(t *testing.T) {
	for seed := range uint64(30) {
		first, _ := simulate(seed)
		second, _ := simulate(seed)
		require.Equal(t, first.trail, second.trail, "seed %d", seed)
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomWorld(seed uint64, mostRanks int) *world {
	random := rand.New(rand.NewPCG(seed, 0))
	net := network{capacity: pick(random, 1, 2000, 1<<20), maxDelay: pick(random, 0, 5, 60), flaky: pick(random, 0, 0, 30)}
	limits := btl.Limits{
		MaxPayload: pick(random, btl.MinPayload, 777, 16<<10), EagerLimit: pick(random, 1, 200, 3000),
		MaxRDMA: pick(random, 0, 1000, 1<<30), CPUCopy: random.IntN(2) == 0, MaxEager: pick(random, 0, 3900, 1<<20),
	}
	for range 1 + random.IntN(3) {
		limits.Latency, limits.Bandwidth = time.Duration(5+random.IntN(3))*time.Microsecond, 1+random.Int64N(9)
		net.lanes = append(net.lanes, limits)
	}
	if random.IntN(3) == 0 { // as shared memory
		limits.Latency = 300 * time.Nanosecond
		net.lanes = []btl.Limits{limits}
	}
	var w *world
	cfg := pml.Config{Credit: pick(random, 0, 2000, 1<<20), Loans: pick(random, 0, 3000, 20_000), Method: pick(random, pml.Auto, pml.Method(random.IntN(int(pml.Put)+1)))}
	if random.IntN(8) == 0 {
		cfg.Observe, cfg.Strict = func() pml.Call { return observer{w} }, random.IntN(2) == 0
	}
	w = newWorld(random, 1+random.IntN(mostRanks), net, cfg)
	return w
}

// member is a rank in its current communicator, which shrinks after each round.
type member struct {
	*rank
	comm     *pml.Comm
	ids      []int    // of the members
	place    int      // its rank among them
	verdicts []string // of each round
	returned [][]byte // zeroed buffers that the engine must not touch again
}

func simulate(seed uint64) (*world, error) {
	w := randomWorld(seed, 6)
	deaths, cuts := pick(w.Rand, 0, 0, 300, 2000), pick(w.Rand, 0, 30, 300)
	w.mishap = func() {
		if deaths > 0 && w.IntN(deaths) == 0 && len(w.survivors()) > 1 {
			w.kill(pick(w.Rand, w.survivors()...))
		}
		if cuts > 0 && w.IntN(cuts) == 0 {
			w.cut(pick(w.Rand, w.ranks...), pick(w.Rand, w.ranks...))
		}
	}
	var rounds []func(*member)
	var storms []*storm
	for range 1 + w.IntN(4) {
		if w.IntN(3) > 0 {
			rounds = append(rounds, pick(w.Rand, randomCollective, randomScript)(w))
			continue
		}
		s := &storm{w: w, maxSize: pick(w.Rand, 100, 1000, 4000), timed: pick(w.Rand, 0, 50, 100), letters: map[letter]*fate{}}
		if w.IntN(150) == 0 {
			s.maxSize = 300 << 10 // enough for stripes and acks
		}
		rounds, storms = append(rounds, s.run), append(storms, s)
	}
	members := make([]*member, len(w.ranks))
	errs := []error{w.run(func(r *rank) {
		m := r.join()
		members[r.id] = m
		for i, round := range rounds {
			round(m)
			m.shrink(i)
		}
	}, 50e6)}
	if errs[0] != nil {
		return w, errs[0]
	}
	for _, s := range storms {
		errs = append(errs, s.check())
	}
	return w, errors.Join(append(errs, w.compare(members))...)
}

// compare checks the survivors, once the world is at rest.
func (w *world) compare(members []*member) error {
	var errs []error
	survivors := w.survivors()
	for _, r := range survivors {
		m := members[r.id]
		if first := members[survivors[0].id]; !slices.Equal(first.verdicts, m.verdicts) {
			errs = append(errs, fmt.Errorf("rank %d agreed on %q, and rank %d on %q", first.id, first.verdicts, m.id, m.verdicts))
		}
		if slices.ContainsFunc(m.returned, func(b []byte) bool { return bytes.Count(b, []byte{0}) != len(b) }) {
			errs = append(errs, fmt.Errorf("rank %d: a buffer was written after its request had ended", m.id))
		}
	}
	return errors.Join(errs...)
}

func (r *rank) join() *member {
	m := &member{rank: r, comm: r.engine.NewComm(0, r.id, r.w.names), place: r.id, ids: make([]int, len(r.w.names))}
	for id := range m.ids {
		m.ids[id] = id
	}
	return m
}

func (m *member) shrink(round int) {
	m.quiet = 0
	yes := m.w.IntN(8) > 0
	next := uint64(round+1) << 20
	m.engine.Expect(next)
	a, handle := m.comm.Agree(yes, uint64(m.id))
	if _, err := m.engine.Wait(context.Background(), handle); err != nil || a.Yes() && !yes {
		m.w.failf("rank %d: the agreement passed over a veto, or failed: %v", m.id, err)
	}
	var ids []int
	var names []btl.Name
	for i, id := range m.ids {
		if a.Voted(i) {
			ids, names = append(ids, id), append(names, m.w.names[id])
		} else if !m.w.ranks[id].dead {
			m.w.failf("rank %d: the agreement left out rank %d, which lives", m.id, id)
		}
	}
	m.verdicts = append(m.verdicts, fmt.Sprint(a.Yes(), a.ID(), ids))
	if err := m.comm.Close(); err != nil {
		m.w.failf("rank %d: %v", m.id, err)
	}
	m.ids, m.place = ids, slices.Index(ids, m.id)
	m.comm = m.engine.NewComm(next, m.place, names)
}

func addBytes(dst, a, b []byte) {
	for i := range dst {
		dst[i] = a[i] + b[i]
	}
}

// contribution is block j of rank i.
func contribution(i, j, size int) []byte {
	b := make([]byte, size)
	for k := range b {
		b[k] = byte(i*37 + j*11 + k*3 + k>>8)
	}
	return b
}

// randomCollective must give the right result, or else blame a dead rank.
func randomCollective(w *world) func(*member) {
	kind, size, root := w.IntN(5), pick(w.Rand, 0, 1, 300, 5000), w.IntN(60)
	if w.IntN(100) == 0 {
		size = pick(w.Rand, 70_000, 300_000) // other algorithms, and work outside the lock or in pieces
	}
	perHost, oversubscribed, op := 1+w.IntN(6), w.IntN(2) == 0, coll.Op{Combine: addBytes, User: w.IntN(4) == 0}
	return func(m *member) {
		m.quiet = 0
		n, hosts := len(m.ids), make([]int, len(m.ids))
		for i := range hosts {
			hosts[i] = i / perHost
		}
		b := new(coll.Pool).Get(coll.NewGroup(m.place, hosts, oversubscribed, algo.Forced{}), pml.AnyType, 1)
		var got, want, src []byte
		switch kind {
		case 0:
			b.Barrier()
		case 1:
			got, want = contribution(m.place, 0, size), contribution(root%n, 0, size)
			b.Bcast(got, root%n)
		case 2:
			got, want = contribution(m.place, 0, size), make([]byte, size)
			for i := range n {
				addBytes(want, want, contribution(i, 0, size))
			}
			b.Allreduce(got, got, op)
		default:
			for i := range n {
				src, want = append(src, contribution(m.place, i*(kind-3), size)...), append(want, contribution(i, m.place*(kind-3), size)...)
			}
			if got = make([]byte, n*size); kind == 3 {
				b.Allgather(got, src[:size])
			} else {
				b.Alltoall(got, src, size)
			}
		}
		switch err := m.runOrStart(&b.Schedule); {
		case err == nil && !bytes.Equal(want, got):
			w.failf("rank %d: collective %d gave a wrong result", m.id, kind)
		case err != nil && (!errors.Is(err, pml.ErrPeerLost) || !slices.ContainsFunc(m.ids, func(id int) bool { return w.ranks[id].dead })):
			w.failf("rank %d: collective %d failed: %v", m.id, kind, err)
		}
		clear(got)
		m.returned = append(m.returned, got)
	}
}

func (m *member) runOrStart(s *pml.Schedule) error {
	if m.w.strict {
		s.Claim = &pml.Claim{Terms: "the same"}
	}
	if s.Timed = m.w.IntN(4) == 0; m.w.IntN(3) > 0 {
		return m.comm.Run(context.Background(), s)
	}
	handle := m.comm.Start(s)
	if m.w.IntN(2) == 0 {
		return m.waitAll(handle)
	}
	_, _, err := m.engine.WaitAny(context.Background(), []pml.Handle{handle}) // which does none of its computing
	return err
}
