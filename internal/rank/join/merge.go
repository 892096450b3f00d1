// Package join merges a communicator of one job with one of another.
//
// How two sides become one communicator:
//
//  1. Each root gathers the introductions of its side.
//  2. The roots meet (package meet), and connect to each other over cci-tcp.
//  3. They swap the introductions, and each rank learns the other side's.
//  4. The roots tell each other that their sides are ready to be dialled, and
//     move to the best lanes. All other pairs connect on first use.
//
// Only the root waits for the other side. It announces every outcome, a rank's
// cancellation too, so the ranks of a side succeed or fail together.
package join

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/boot/meet"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/group"
	"github.com/rankwire/rankwire/pml"
)

// Meeter makes the first contact. It calls learn before the other side may go on.
type Meeter func(ctx context.Context, ours meet.Hello, learn func(meet.Hello) error) (meet.Meeting, error)

// merger is one rank's part in a join.
type merger struct {
	side  *comm.Comm // a private copy, whose waits have no context
	root  int
	first bool     // this side's ranks come first
	held  []func() // release the ids and the jobs that are kept for a communicator yet to be made

	// At the root:
	ctx     context.Context // ends when that of any rank does
	seal    func(context.Context) error
	partner btl.Name   // the other root
	bridge  *comm.Comm // of the two roots; nil until they have met
	id      uint64     // of the merged communicator
}

// roster describes the merged communicator.
type roster struct {
	ID            uint64
	Introductions [][]byte
}

// Merge is a collective on c, whose ranks come first or last. Only the root calls contact.
func Merge(ctx context.Context, c *comm.Comm, root int, first bool, contact Meeter) (*comm.Comm, error) {
	return mergeSealed(ctx, c, root, first, contact, func(context.Context) error { return nil })
}

// mergeSealed gives the root the last word: it calls seal when nothing else can fail.
func mergeSealed(ctx context.Context, c *comm.Comm, root int, first bool, contact Meeter, seal func(context.Context) error) (*comm.Comm, error) {
	side, err := c.Dup(ctx)
	if err != nil {
		return nil, err
	}
	defer side.Close()
	// From here on no rank waits for one that has not made the call.
	m := &merger{side: side, root: root, first: first, seal: seal}
	defer m.release()
	defer m.watch(ctx)()
	merged, err := m.merge(contact)
	if m.bridge != nil {
		if err != nil {
			m.withdraw()
		}
		_ = m.bridge.Close()
	}
	return merged, err
}

func (m *merger) release() {
	for _, release := range m.held {
		release()
	}
	m.held = nil
}

// endings lists what a context's Err can be.
func endings() []error { return []error{nil, context.Canceled, context.DeadlineExceeded} }

// watch ties the root's context to every rank's, and to their lives, until stop is
// called. Each rank sends the root one message: when its context ends, or else at stop.
func (m *merger) watch(ctx context.Context) (stop func()) {
	ctx = cmp.Or(ctx, context.Background())
	var tell func()
	var listening sync.WaitGroup
	if m.side.Rank == m.root {
		var cancel context.CancelCauseFunc
		m.ctx, cancel = context.WithCancelCause(context.Background())
		tell = func() { cancel(ctx.Err()) }
		listening.Go(func() { m.listen(cancel) })
	} else {
		tell = sync.OnceFunc(func() {
			ending := uint8(max(0, slices.Index(endings(), ctx.Err())))
			_ = m.side.PML.Send(context.Background(), bytesBuffer([]byte{ending}), m.root, 0, false) // if it fails, so do the collectives
		})
	}
	undo := context.AfterFunc(ctx, tell)
	return func() {
		undo()
		tell()
		listening.Wait()
	}
}

func (m *merger) listen(cancel context.CancelCauseFunc) {
	engine, ending := m.side.World.Engine, make([]byte, 1)
	for range m.side.Group.Size() - 1 {
		h := m.side.PML.Irecv(bytesBuffer(ending), pml.AnySource, 0)
		<-engine.Done(h) // a rank in Wait would look stalled
		if _, err := engine.Wait(context.Background(), h); err != nil {
			cancel(err)
			m.side.PML.Revoke()
			return
		}
		if err := endings()[int(ending[0])%len(endings())]; err != nil {
			cancel(err)
		}
	}
}

func (m *merger) merge(contact Meeter) (*comm.Comm, error) {
	w := m.side.World
	introduction, introErr := w.Introduce()
	ours, err := gather(m, introduction)
	if err != nil {
		m.side.PML.Revoke()
		return nil, err
	}
	var all roster
	if err := m.step(introErr, func() (err error) {
		all, err = m.meet(contact, ours)
		return err
	}); err != nil {
		return nil, err
	}
	if all, err = broadcast(m, all); err != nil {
		return nil, err
	}
	m.held = append(m.held, w.Engine.Expect(all.ID))
	members, err := m.learn(all.Introductions)
	if err := m.step(err, m.ready); err != nil {
		return nil, err
	}
	return w.NewComm(all.ID, members), nil
}

// step has the root act unless some rank has failed, and gives all ranks the same result.
func (m *merger) step(own error, act func() error) error {
	all, err := gather(m, failureOf(own))
	if err != nil {
		m.side.PML.Revoke()
		return err
	}
	var result failure
	if i := slices.IndexFunc(all, func(f failure) bool { return f != failure{} }); i >= 0 {
		result = all[i]
	} else if m.side.Rank == m.root {
		if err = act(); err != nil && m.ctx.Err() != nil {
			err = context.Cause(m.ctx)
		}
		result = failureOf(err)
	}
	if result, err = broadcast(m, result); err != nil {
		return err
	}
	return result.err()
}

// meet finds the other root, and swaps introductions with it.
func (m *merger) meet(contact Meeter, ours [][]byte) (roster, error) {
	w := m.side.World
	meeting, err := contact(m.ctx, meet.Hello{Size: len(ours), Contact: ours[m.root]}, func(h meet.Hello) error {
		if id := h.Meeting &^ 3; id != m.id {
			m.release() // an earlier caller has not confirmed
			m.id, m.held = id, append(m.held, w.Engine.Expect(id), w.Engine.Expect(id+2))
		}
		partner, err := w.Learn(h.Contact)
		m.partner, m.held = partner.Name, append(m.held, w.Hold(partner.Name))
		return err
	})
	if meeting.Confirmed {
		m.bridge = m.pair(m.id + 2)
	}
	if err != nil {
		return roster{}, err
	}
	if m.bridge.PML.Path(1-m.bridge.Rank, 0).Module == "" {
		w.Contact(m.partner)
	}
	theirs, err := exchange(m, ours)
	if !m.first {
		ours, theirs = theirs, ours
	}
	return roster{m.id, slices.Concat(ours, theirs)}, err
}

// pair returns a communicator of the two roots.
func (m *merger) pair(id uint64) *comm.Comm {
	w := m.side.World
	roots := []btl.Name{w.Self, m.partner}
	if !m.first {
		slices.Reverse(roots)
	}
	return w.NewComm(id, group.Group{Members: roots, Hosts: []int{0, 1}})
}

// learn returns the ranks of both sides. Jobs count as sharing
// no host, since what a collective assumes of one holds only within a job.
func (m *merger) learn(introductions [][]byte) (all group.Group, err error) {
	type host struct {
		job    uint64
		number int
	}
	seen, numbers := map[btl.Name]bool{}, map[host]int{}
	for _, introduction := range introductions {
		member, err := m.side.World.Learn(introduction)
		if err != nil {
			return all, err
		}
		if seen[member.Name] {
			return all, comm.Invalid("%v is on both sides", member.Name)
		}
		seen[member.Name], m.held = true, append(m.held, m.side.World.Hold(member.Name))
		h := host{member.Name.Job, member.Host}
		if _, known := numbers[h]; !known {
			numbers[h] = len(numbers)
		}
		all.Members, all.Hosts = append(all.Members, member.Name), append(all.Hosts, numbers[h])
	}
	return all, nil
}

func (m *merger) ready() error {
	if _, err := exchange(m, true); err != nil {
		return err
	}
	m.side.World.Upgrade(m.partner)
	return m.seal(m.ctx)
}

// withdraw frees the other side, whether it is still joining or has the merged communicator.
func (m *merger) withdraw() {
	m.bridge.PML.Revoke()
	merged := m.pair(m.id)
	merged.PML.Revoke()
	_ = merged.Close()
}
