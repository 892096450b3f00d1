// Package monitor is the job's end of each rank's OOB channel. It finds stalls, passes on the
// news of lost ranks, and gathers the trace and the statistics. It runs in rankrun, in
// mpitest, or in a rank whose launcher has no monitor.
package monitor

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"github.com/rankwire/rankwire/internal/boot/oob"
)

// Config sets a monitor up. Its functions run under the monitor's lock, and must not block.
type Config struct {
	Size int
	// Alone says that only one rank will attach, so that nothing is known of the others.
	Alone bool
	// StallFails makes a stall end the job even if no rank is being checked.
	StallFails bool
	// Trace may be nil.
	Trace *Trace
	// Say prints a report.
	Say func(text string)
	// Fail ends the job, after Say has told why at length.
	Fail func(reason string)
}

// Monitor watches one job. Any goroutine may call it.
type Monitor struct {
	cfg Config

	mu      sync.Mutex
	ranks   []member
	losses  []oob.Message
	moving  int // ranks that are neither stalled nor gone
	inquiry *inquiry
	faults  int
	stats   stats
	joined  bool // some rank has attached
	warned  bool
	closed  bool
}

type member struct {
	send    func(oob.Message) // nil unless attached
	stalled bool              // it said so, and no answer since has said otherwise
	left    bool              // it said Bye
	gone    string            // "ended" or "lost"
}

func (r *member) moving() bool { return !r.stalled && r.gone == "" }

// New returns a monitor to which no rank is attached yet.
func New(cfg Config) *Monitor {
	m := &Monitor{cfg: cfg, ranks: make([]member, cfg.Size), moving: cfg.Size, stats: newStats()}
	if cfg.Alone {
		m.moving = 1
	}
	return m
}

// update keeps the count of moving ranks.
func (m *Monitor) update(rank int, change func(*member)) {
	r := &m.ranks[rank]
	if r.moving() {
		m.moving--
	}
	if change(r); r.moving() {
		m.moving++
	}
}

// Attach takes a rank's OOB channel, and tells it who was lost before. send must not block.
func (m *Monitor) Attach(rank int, send func(oob.Message)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.joined = true
	m.update(rank, func(r *member) { *r = member{send: send, gone: r.gone} })
	for _, loss := range m.losses {
		send(loss)
	}
}

// Detach records the end of a rank's OOB channel, and reports whether its program died.
func (m *Monitor) Detach(rank int) (died bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	died = m.ranks[rank].send != nil && !m.ranks[rank].left
	m.update(rank, func(r *member) { r.send, r.stalled = nil, false })
	m.answered(rank, nil)
	return died
}

// Ended records that a rank has ended in good order.
func (m *Monitor) Ended(rank int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.retire(rank, "ended")
	m.lookForStall()
}

// Lose tells all other ranks that these are dead.
func (m *Monitor) Lose(loss oob.Loss) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, rank := range loss.Ranks {
		m.retire(rank, "lost")
	}
	news := oob.Encode(oob.Lost, loss)
	m.losses = append(m.losses, news)
	m.tell(news)
	m.lookForStall()
}

// LoseOthers tells all ranks of the dead of another job, which they may have joined.
func (m *Monitor) LoseOthers(loss oob.Loss) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tell(oob.Encode(oob.Lost, loss))
}

func (m *Monitor) tell(news oob.Message) {
	for _, r := range m.ranks {
		if r.send != nil && r.gone == "" {
			r.send(news)
		}
	}
}

func (m *Monitor) retire(rank int, how string) {
	m.update(rank, func(r *member) { r.gone = cmp.Or(r.gone, how) })
	m.answered(rank, nil)
}

// Handle takes a message from a rank.
func (m *Monitor) Handle(rank int, message oob.Message) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return
	}
	if err := m.handle(rank, message); err != nil {
		m.cfg.Fail(fmt.Sprintf("rank %d sent a message that makes no sense: %v", rank, err))
	}
}

func (m *Monitor) handle(rank int, message oob.Message) error {
	switch message.Kind {
	case oob.Stalled:
		m.update(rank, func(r *member) { r.stalled = true })
		m.lookForStall()
	case oob.Answer:
		state, err := oob.Decode[oob.State](message)
		m.update(rank, func(r *member) { r.stalled = state.Stalled > 0 })
		m.answered(rank, &state)
		return err
	case oob.Fault:
		m.fault(rank, string(message.Data))
	case oob.Trace:
		timeline, err := oob.Decode[oob.Timeline](message)
		m.trace(rank, timeline)
		return err
	case oob.Stats:
		totals, err := oob.Decode[oob.Totals](message)
		m.stats.add(rank, totals)
		return err
	case oob.Bye:
		m.ranks[rank].left = true
	default:
		return fmt.Errorf("unknown kind %d", message.Kind)
	}
	return nil
}

// maxFaults keeps a fault that every rank has from filling the screen.
const maxFaults = 16

func (m *Monitor) fault(rank int, text string) {
	if m.faults++; m.faults <= maxFaults {
		m.cfg.Say(fmt.Sprintf("check: rank %d: %s", rank, text))
	}
	if m.faults == 1 {
		m.cfg.Fail("the job failed its check")
	}
}

func (m *Monitor) trace(rank int, timeline oob.Timeline) {
	if m.cfg.Trace != nil {
		m.cfg.Trace.add(rank, timeline)
	} else if !m.warned {
		m.warned = true
		m.cfg.Say(fmt.Sprintf("rank %d has RANKWIRE_TRACE set and its launcher does not, so its trace is dropped", rank))
	}
}

// Joined reports whether any rank has ever attached.
func (m *Monitor) Joined() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.joined
}

// Close prints the statistics, if there are any, and completes the trace.
func (m *Monitor) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return nil
	}
	m.closed = true
	if m.inquiry != nil {
		m.inquiry.timer.Stop()
		m.inquiry = nil
	}
	if m.faults > maxFaults {
		m.cfg.Say(fmt.Sprintf("check: %d more reports are left out", m.faults-maxFaults))
	}
	if len(m.stats.ranks) > 0 {
		m.cfg.Say(m.stats.String())
	}
	if m.cfg.Trace == nil {
		return nil
	}
	return m.cfg.Trace.close()
}

// inquiry is a question to all ranks, whose answers make one report.
type inquiry struct {
	states   map[int]*oob.State
	awaited  map[int]bool
	timer    *time.Timer
	demands  []func() // what to do after a report that was asked for
	headline string
}

// answerTime is how long a report waits after the latest answer.
const answerTime = time.Second

// Report prints what every rank is doing, and then calls done.
func (m *Monitor) Report(headline string, done func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return
	}
	q := m.inquire()
	q.headline, q.demands = headline, append(q.demands, done)
	m.concludeIfAnswered()
}

func (m *Monitor) lookForStall() {
	if m.moving == 0 && m.inquiry == nil && !m.closed {
		m.inquire()
		m.concludeIfAnswered()
	}
}

func (m *Monitor) inquire() *inquiry {
	if m.inquiry != nil {
		return m.inquiry
	}
	q := &inquiry{states: map[int]*oob.State{}, awaited: map[int]bool{}}
	for rank, r := range m.ranks {
		if r.send != nil && r.gone == "" {
			q.awaited[rank] = true
			r.send(oob.Message{Kind: oob.Query})
		}
	}
	q.timer = time.AfterFunc(answerTime, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.inquiry == q {
			m.conclude()
		}
	})
	m.inquiry = q
	return q
}

// answered takes a rank's state, or nil if none will come.
func (m *Monitor) answered(rank int, state *oob.State) {
	q := m.inquiry
	if q == nil || !q.awaited[rank] {
		return
	}
	delete(q.awaited, rank)
	if state != nil {
		q.states[rank] = state
	}
	q.timer.Reset(answerTime)
	m.concludeIfAnswered()
}

func (m *Monitor) concludeIfAnswered() {
	if len(m.inquiry.awaited) == 0 {
		m.conclude()
	}
}

func (m *Monitor) conclude() {
	q := m.inquiry
	m.inquiry = nil
	q.timer.Stop()
	stall, strict := m.stall(q)
	switch {
	case q.demands != nil:
	case stall == 0:
		return
	case m.cfg.Alone && m.cfg.Size > 1:
		q.headline = fmt.Sprintf("this rank is waiting, and nothing has moved here for %v", stall)
	default:
		q.headline = fmt.Sprintf("stall: every rank is waiting, and nothing has moved for %v", stall)
	}
	m.cfg.Say(q.headline + "\n" + describe(q.states, m.absences(q)))
	if stall > 0 && (strict || m.cfg.StallFails) {
		m.cfg.Fail("the job was ended because it stalled")
	}
	for _, done := range q.demands {
		done()
	}
}

// stall returns for how long the whole job has been stalled, or 0.
func (m *Monitor) stall(q *inquiry) (length time.Duration, strict bool) {
	running, partial := false, m.cfg.Alone && m.cfg.Size > 1
	for _, s := range q.states {
		length, strict = max(length, s.Stalled), strict || s.Strict
		running, partial = running || s.Phase == oob.Running, partial || s.Joined
	}
	// Ranks that are all at the launcher's barrier are about to pass it.
	if m.moving > 0 || !running {
		return 0, false
	}
	// Ranks that this monitor does not see may be at work.
	return length, strict && !partial
}

// absences says, by rank, why there is no state.
func (m *Monitor) absences(q *inquiry) map[int]string {
	why := map[int]string{}
	for rank, r := range m.ranks {
		switch {
		case q.states[rank] != nil || m.cfg.Alone:
		case r.gone != "":
			why[rank] = r.gone
		case r.left:
			why[rank] = "has closed its world"
		case r.send == nil:
			why[rank] = "has not called Init"
		default:
			why[rank] = "does not answer"
		}
	}
	return why
}
