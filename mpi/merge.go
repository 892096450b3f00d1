package mpi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/boot/meet"
)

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

// meeter makes the first contact. It calls learn before the other side may go on.
type meeter func(ctx context.Context, ours meet.Hello, learn func(meet.Hello) error) (meet.Meeting, error)

// merger is one rank's part in a join.
type merger struct {
	side  *Comm // a private copy, whose waits have no context
	root  int
	first bool // this side's ranks come first

	// At the root:
	ctx     context.Context // ends when that of any rank does
	partner btl.Name        // the other root
	bridge  *Comm           // of the two roots; nil until they have met
	id      uint64          // of the merged communicator
}

// roster describes the merged communicator.
type roster struct {
	ID            uint64
	Introductions [][]byte
}

func (c *Comm) join(name string, root int, first bool, contact meeter) (*Comm, error) {
	if err := c.checkRank("root", root); err != nil {
		return nil, c.fail(name, err)
	}
	side, err := c.Dup()
	if err != nil {
		return nil, c.fail(name, err)
	}
	defer side.Close()
	// From here on no rank waits for one that has not made the call.
	if err := c.Barrier(); err != nil {
		side.Revoke()
		return nil, c.fail(name, err)
	}
	m := &merger{side: side, root: root, first: first}
	defer m.watch(c.ctx)()
	merged, err := m.merge(contact)
	if m.bridge != nil {
		if err != nil {
			m.withdraw()
		}
		_ = m.bridge.Close()
	}
	if err != nil {
		return nil, c.fail(name, err)
	}
	return merged, nil
}

// endings lists what a context's Err can be.
func endings() []error { return []error{nil, context.Canceled, context.DeadlineExceeded} }

// watch ties the root's context to every rank's, and to their lives, until stop is
// called. Each rank sends the root one message: when its context ends, or else at stop.
func (m *merger) watch(ctx context.Context) (stop func()) {
	ctx = cmp.Or(ctx, context.Background())
	var tell func()
	var listening sync.WaitGroup
	if m.side.rank == m.root {
		var cancel context.CancelCauseFunc
		m.ctx, cancel = context.WithCancelCause(context.Background())
		tell = func() { cancel(ctx.Err()) }
		listening.Go(func() { m.listen(cancel) })
	} else {
		tell = sync.OnceFunc(func() {
			ending := uint8(max(0, slices.Index(endings(), ctx.Err())))
			_ = Send(m.side, []uint8{ending}, m.root, 0) // if it fails, so do the collectives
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
	ending := make([]uint8, 1)
	for range m.side.size - 1 {
		r := Irecv(m.side, ending, AnySource, 0)
		<-r.Done() // a rank in Wait would look stalled
		if _, err := r.Wait(); err != nil {
			cancel(err)
			m.side.Revoke()
			return
		}
		if err := endings()[int(ending[0])%len(endings())]; err != nil {
			cancel(err)
		}
	}
}

func (m *merger) merge(contact meeter) (*Comm, error) {
	w := m.side.world
	introduction, introErr := w.Introduce()
	ours, err := GatherValues(m.side, introduction, m.root)
	if err != nil {
		m.side.Revoke()
		return nil, err
	}
	var all roster
	if err := m.step(introErr, func() (err error) {
		all, err = m.meet(contact, ours)
		return err
	}); err != nil {
		return nil, err
	}
	if all, err = BcastValue(m.side, all, m.root); err != nil {
		return nil, err
	}
	members, hosts, err := m.learn(all.Introductions)
	if err := m.step(err, m.ready); err != nil {
		return nil, err
	}
	return w.newComm(all.ID, slices.Index(members, w.Self), members, hosts), nil
}

// step has the root act unless some rank has failed, and gives all ranks the same result.
func (m *merger) step(own error, act func() error) error {
	all, err := GatherValues(m.side, failureOf(own), m.root)
	if err != nil {
		m.side.Revoke()
		return err
	}
	var result failure
	if i := slices.IndexFunc(all, func(f failure) bool { return f != failure{} }); i >= 0 {
		result = all[i]
	} else if m.side.rank == m.root {
		if err = act(); err != nil && m.ctx.Err() != nil {
			err = context.Cause(m.ctx)
		}
		result = failureOf(err)
	}
	if result, err = BcastValue(m.side, result, m.root); err != nil {
		return err
	}
	return result.err()
}

// meet finds the other root, and swaps introductions with it.
func (m *merger) meet(contact meeter, ours [][]byte) (roster, error) {
	w := m.side.world
	meeting, err := contact(m.ctx, meet.Hello{Size: len(ours), Contact: ours[m.root]}, func(h meet.Hello) error {
		partner, err := w.Learn(h.Contact)
		m.partner = partner.Name
		return err
	})
	if meeting.Confirmed {
		m.id = meeting.ID &^ 3
		m.bridge = m.pair(m.id + 2)
	}
	if err != nil {
		return roster{}, err
	}
	if transport, _ := m.bridge.Route(1-m.bridge.rank, 0); transport == "" {
		w.Contact(m.partner)
	}
	theirs, err := trade(m, ours)
	if !m.first {
		ours, theirs = theirs, ours
	}
	return roster{m.id, slices.Concat(ours, theirs)}, err
}

// pair returns a communicator of the two roots.
func (m *merger) pair(id uint64) *Comm {
	w := m.side.world
	rank, roots := 0, []btl.Name{w.Self, m.partner}
	if !m.first {
		rank, roots = 1, []btl.Name{m.partner, w.Self}
	}
	return w.newComm(id, rank, roots, []int{0, 1}).WithContext(m.ctx)
}

// trade sends a value to the other root, and returns that one's.
func trade[T any](m *merger, ours T) (theirs T, err error) {
	for from := 0; from < 2 && err == nil; from++ {
		if from == m.bridge.rank {
			err = SendValue(m.bridge, ours, 1-from, 0)
		} else {
			theirs, _, err = RecvValue[T](m.bridge, from, 0)
		}
	}
	if errors.Is(err, ErrRevoked) {
		err = fmt.Errorf("%w: the other job gave up joining", ErrPeerLost)
	}
	return theirs, err
}

// learn returns the ranks of both sides, and their hosts. Jobs count as sharing
// no host, since what a collective assumes of one holds only within a job.
func (m *merger) learn(introductions [][]byte) (names []btl.Name, hosts []int, err error) {
	type host struct {
		job    uint64
		number int
	}
	seen, numbers := map[btl.Name]bool{}, map[host]int{}
	for _, introduction := range introductions {
		member, err := m.side.world.Learn(introduction)
		if err != nil {
			return nil, nil, err
		}
		if seen[member.Name] {
			return nil, nil, invalid("%v is on both sides", member.Name)
		}
		seen[member.Name] = true
		h := host{member.Name.Job, member.Host}
		if _, known := numbers[h]; !known {
			numbers[h] = len(numbers)
		}
		names, hosts = append(names, member.Name), append(hosts, numbers[h])
	}
	return names, hosts, nil
}

func (m *merger) ready() error {
	_, err := trade(m, true)
	if err == nil {
		m.side.world.Upgrade(m.partner)
	}
	return err
}

// withdraw frees the other side, whether it is still joining or has the merged communicator.
func (m *merger) withdraw() {
	m.bridge.Revoke()
	merged := m.pair(m.id)
	merged.Revoke()
	_ = merged.Close()
}

// failure is an error on its way to the other ranks. The zero value is nil.
type failure struct {
	Text     string
	Causes   uint8 // a bit for each of failureCauses that it wraps
	Rejected bool
	Reason   string
}

func failureCauses() []error {
	return []error{context.Canceled, context.DeadlineExceeded, ErrInvalid, ErrPeerLost, ErrRevoked}
}

func failureOf(err error) (f failure) {
	if err == nil {
		return f
	}
	f.Text = err.Error()
	for i, cause := range failureCauses() {
		if errors.Is(err, cause) {
			f.Causes |= 1 << i
		}
	}
	if rejected, ok := errors.AsType[*RejectedError](err); ok {
		f.Rejected, f.Reason = true, rejected.Reason
	}
	return f
}

func (f failure) err() error {
	if f == (failure{}) {
		return nil
	}
	return f
}

func (f failure) Error() string { return f.Text }

func (f failure) Unwrap() (wrapped []error) {
	for i, cause := range failureCauses() {
		if f.Causes&(1<<i) != 0 {
			wrapped = append(wrapped, cause)
		}
	}
	if f.Rejected {
		wrapped = append(wrapped, &RejectedError{f.Reason})
	}
	return wrapped
}
