package pml_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/internal/rank/group"
	"github.com/rankwire/rankwire/internal/rank/wireup"
	"github.com/rankwire/rankwire/pml"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var ranks = flag.Int("ranks", 300, "how many ranks to simulate at scale")

// job is a large world, with each rank on a host of its own.
type job struct {
	*world
	dead   []int
	counts []int // twice round a ring, of which each rank has its own window
}

// large is what all ranks of a job do, and the most frames that any may take for each bit of the job's size.
type large struct {
	name      string
	deaths    int // for each 10,000 ranks
	perDouble float64
	run       func(j *job, c *comm.Comm) error
}

const budget = 64 << 20

func largeJobs() []large {
	return []large{
		{"Barrier", 0, 4, func(_ *job, c *comm.Comm) error { return c.Barrier(context.Background()) }},
		{"Dup", 0, 4, func(_ *job, c *comm.Comm) error {
			_, err := c.Dup(context.Background())
			return err
		}},
		{"Agree", 0, 4, (*job).agree},
		{"Shrink", 128, 12, (*job).shrink},
		{"Revoke", 0, 5, (*job).revoke},
		{"Wildcard", 128, 1, (*job).wildcard},
		{"Credit", 0, 0, (*job).flood},
		{"Alltoallv", 0, 5, (*job).alltoallv},
		{"Gatherv", 0, 4, (*job).gatherv},
		{"Scatterv", 0, 4, (*job).scatterv},
	}
}

func check(holds bool, err error) error {
	if err == nil && !holds {
		return errors.New("the result is wrong")
	}
	return err
}

func (j *job) agree(c *comm.Comm) error {
	yes, err := c.Agree(context.Background(), c.Rank != len(j.ranks)-1)
	return check(!yes, err)
}

func (j *job) shrink(c *comm.Comm) error {
	// Shrink itself would add a group, and its memory, for each rank.
	a, handle := c.PML.Agree(true, 0)
	_, err := c.World.Engine.Wait(context.Background(), handle)
	return check(a.Voted(c.Rank) && !slices.ContainsFunc(j.dead, a.Voted), err)
}

func (j *job) revoke(c *comm.Comm) error {
	if c.Rank == len(j.ranks)/3 {
		c.PML.Revoke()
	}
	_, err := c.PML.Recv(context.Background(), bytesBuffer(), pml.AnySource, 0)
	return check(errors.Is(err, pml.ErrRevoked), nil)
}

// wildcard has each rank told of every death, and then receive from one survivor.
func (j *job) wildcard(c *comm.Comm) error {
	for range j.dead {
		if status, err := c.PML.Recv(context.Background(), bytesBuffer(), pml.AnySource, 0); !slices.Contains(j.dead, status.Source) {
			return fmt.Errorf("rank %d is not dead: %w", status.Source, err)
		}
	}
	next := (c.Rank + 1) % len(j.ranks)
	for j.ranks[next].dead {
		next = (next + 1) % len(j.ranks)
	}
	_, err := c.PML.Sendrecv(context.Background(), bytesBuffer(), next, 0, bytesBuffer(), pml.AnySource, 0)
	return err
}

// flood has one rank in a hundred send 1 MiB before its neighbour receives, which hangs unless all is eager.
func (j *job) flood(c *comm.Comm) (err error) {
	const messages = 256
	ctx, buf := context.Background(), bytesBuffer(make([]byte, 4<<10)...)
	for i := 0; i < messages && err == nil; i++ {
		if c.Rank%100 == 1 {
			err = c.PML.Send(ctx, buf, c.Rank-1, i, false)
		} else if c.Rank%100 == 0 && c.Rank+1 < len(j.ranks) {
			_, err = c.PML.Recv(ctx, buf, c.Rank+1, messages-1-i)
		}
	}
	return err
}

func into(data *[]byte) comm.Room {
	return func(n int) []byte {
		*data = make([]byte, n)
		return *data
	}
}

func collective(root int, src []byte) *comm.Collective {
	return &comm.Collective{Shape: comm.Shape{Element: element.Bytes(), Root: root}, Src: src}
}

// alltoallv sends 100 bytes to each neighbour in a ring.
func (j *job) alltoallv(c *comm.Comm) error {
	var got []byte
	n := len(j.ranks)
	counts := j.counts[n-c.Rank:][:n]
	received, err := c.Alltoallv(context.Background(), collective(pml.ProcNull, bytes.Repeat([]byte{byte(c.Rank)}, 200)), into(&got), counts)
	left, right := (c.Rank+n-1)%n, (c.Rank+1)%n
	want := slices.Concat(bytes.Repeat([]byte{byte(min(left, right))}, 100), bytes.Repeat([]byte{byte(max(left, right))}, 100))
	return check(slices.Equal(received, counts) && bytes.Equal(got, want), err)
}

// block is mostly small, and sometimes empty or too large to be forwarded.
func (j *job) block(rank int) []byte {
	if n := len(j.ranks); rank == 0 || rank == n/2 || rank == n-1 {
		return contribution(rank, 0, 9000)
	}
	return contribution(rank, 0, rank%100)
}

func (j *job) blocks() (all []byte, counts []int) {
	for rank := range j.ranks {
		all, counts = append(all, j.block(rank)...), append(counts, len(j.block(rank)))
	}
	return all, counts
}

func (j *job) gatherv(c *comm.Comm) error {
	var got, want []byte
	var wantCounts []int
	root, own := len(j.ranks)/2, j.block(c.Rank)
	if c.Rank == root {
		want, wantCounts = j.blocks()
	}
	counts, err := c.Gatherv(context.Background(), collective(root, own), into(&got), len(own))
	return check(bytes.Equal(got, want) && slices.Equal(counts, wantCounts), err)
}

func (j *job) scatterv(c *comm.Comm) error {
	var got, all []byte
	var counts []int
	root := len(j.ranks) / 3
	if c.Rank == root {
		all, counts = j.blocks()
	}
	err := c.Scatterv(context.Background(), collective(root, all), into(&got), counts)
	return check(bytes.Equal(got, j.block(c.Rank)), err)
}

// cost is for each rank, greetings included.
type cost struct{ frames, mostFrames, bytes, mostBytes, mostPeers, heap float64 }

func heap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func (l large) simulate(t testing.TB, n int) (c cost) {
	before, lanes := heap(), []btl.Limits{{MaxPayload: 8192, EagerLimit: 8192}}
	j := &job{counts: make([]int, 2*n+1)}
	j.world = newWorld(rand.New(rand.NewPCG(1, 0)), n, network{lanes: lanes, capacity: 1 << 20}, pml.Config{Credit: budget / 2 / n, Loans: budget / 2})
	j.counts[1], j.counts[n-1], j.counts[n+1], j.counts[2*n-1] = 100, 100, 100, 100
	members := group.Group{Members: j.names, Hosts: make([]int, n)}
	for rank := range n {
		members.Hosts[rank] = rank
	}
	for _, rank := range j.Perm(n)[:(l.deaths*n+9999)/10_000] {
		j.dead = append(j.dead, rank)
		j.kill(j.ranks[rank])
	}
	arrived, measured := len(j.dead), false
	require.NoError(t, j.run(func(r *rank) {
		world := &comm.World{Rank: &wireup.Rank{Engine: r.engine, Self: j.names[r.id]}}
		if err := l.run(j, world.NewComm(0, members)); err != nil {
			j.failf("rank %d: %v", r.id, err)
		}
		if j.meet(r, &arrived); !measured {
			c, measured = j.cost(), true
			c.heap = (heap() - before) / float64(n)
		}
	}, 1e10))
	return c
}

func (j *job) cost() (c cost) {
	n := float64(len(j.ranks))
	for _, r := range j.ranks {
		c.frames, c.mostFrames = c.frames+float64(r.frames)/n, max(c.mostFrames, float64(r.frames))
		c.bytes, c.mostBytes = c.bytes+float64(r.bytes)/n, max(c.mostBytes, float64(r.bytes))
		c.mostPeers = max(c.mostPeers, float64(len(r.links)))
	}
	return c
}

func TestManyRanksNeedFewMessagesEach(t *testing.T) {
	bits := math.Ceil(math.Log2(float64(*ranks)))
	for _, l := range largeJobs() {
		t.Run(l.name, func(t *testing.T) {
			c := l.simulate(t, *ranks)
			t.Logf("%+v", c)
			assert.LessOrEqual(t, c.frames, max(l.perDouble, 1)*bits)
			assert.LessOrEqual(t, c.mostPeers, 4*bits)
		})
	}
}

func BenchmarkScale(b *testing.B) {
	for _, l := range largeJobs() {
		b.Run(l.name, func(b *testing.B) {
			for b.Loop() {
				c := l.simulate(b, *ranks)
				b.ReportMetric(c.frames, "frames/rank")
				b.ReportMetric(c.mostFrames, "most-frames")
				b.ReportMetric(c.bytes, "bytes/rank")
				b.ReportMetric(c.mostBytes, "most-bytes")
				b.ReportMetric(c.mostPeers, "most-peers")
				b.ReportMetric(c.heap/1024, "KiB/rank")
			}
		})
	}
}
