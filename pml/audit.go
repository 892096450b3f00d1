package pml

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
)

// What Config.Strict does. Since every send waits for its match, a message that is never
// received is found by its sender, who knows the line that it came from.

// audit is the part of a note that only strict checking uses.
type audit struct {
	sum      uint32   // of what the program must leave unchanged
	inputs   []Buffer // of a collective, whose schedule may be released before its request
	verifies bool     // a step that carries a claim
	faulted  bool
}

func (r *request) fault(what string) {
	if n := r.note; !n.faulted {
		n.faulted = true
		n.origin.Fault(r.describe(), what)
	}
}

func (r *request) auditBegin() {
	r.synchronous = r.role == sending
	if r.role == scheduling && r.run.schedule.Claim != nil {
		claim := r.run.schedule.Claim
		r.note.inputs = append([]Buffer{{Data: claim.Input}}, claim.Views...)
	}
	if r.role == receiving && len(r.buf.Data) > 0 && r.rank != ProcNull && !r.comm.lingers {
		r.e.pending.add(r)
	}
	if r.parent == nil {
		r.note.sum = r.checksum()
	} else {
		r.note.verifies = r.parent.run.next < r.parent.run.schedule.prelude
	}
}

func (r *request) checksum() (sum uint32) {
	if r.role == sending && r.rank != ProcNull {
		return r.buf.checksum(0)
	}
	for i := range r.note.inputs {
		sum = r.note.inputs[i].checksum(sum)
	}
	return sum
}

// checksum leaves out the gaps of a layout, which are the program's to write.
func (b *Buffer) checksum(sum uint32) uint32 {
	if b.Layout == nil {
		return crc32.Update(sum, crc32.IEEETable, b.Data)
	}
	var at cursor
	piece := make([]byte, min(b.size(), 32<<10))
	for left := b.size(); left > 0; left -= len(piece) {
		piece = piece[:min(len(piece), left)]
		at.Pack(b.layout(), piece, b.Data)
		sum = crc32.Update(sum, crc32.IEEETable, piece)
	}
	return sum
}

func (r *request) auditBuffer() {
	if r.parent == nil && r.result.Err == nil && r.checksum() != r.note.sum {
		r.fault("its send buffer was changed while it was in flight")
	}
}

func (r *request) auditEnd() {
	switch deserted := errors.Is(r.result.Err, errPeerClosed); {
	case deserted && r.parent != nil:
		if n := r.parent.note; n != nil && !n.faulted {
			n.faulted = true
			r.fault("that rank closed its world without making the call")
		}
	case deserted && r.role == sending:
		r.fault("the message was left over: that rank closed its world without receiving it")
	case errors.Is(r.result.Err, errClosedThere):
		r.fault("the message was left over: that rank closed the communicator without receiving it")
	case r.note.verifies && r.role == receiving && r.result.Err == nil:
		r.compareClaims()
	default:
		r.auditBuffer()
	}
}

// auditCollect finds a change that luck has made harmless. A program that watches a
// request has another way to know that the buffer is free.
func (r *request) auditCollect() {
	if r.watch == nil && r.note.collector != r.note.origin {
		r.auditBuffer()
	}
}

// auditLeftovers runs as Drain starts. It passes over what a goroutine or a callback attends to.
func (t *requests) auditLeftovers() {
	t.each(func(r *request) {
		attended := len(r.waiters) > 0 || r.watch != nil && r.watch.callback != nil
		blocking := r.note != nil && !r.note.origin.left
		if r.note != nil && r.parent == nil && !r.freed && !attended && !blocking && !errors.Is(r.result.Err, errCancelled) {
			r.fault("the request was left over at Close: nothing waited for it or freed it")
		}
	})
}

// Claim is what a rank says of its collective call, for the others to compare with theirs.
type Claim struct {
	// Terms must be the same on all ranks, and the schedules' types must fit each other.
	Terms string
	// Elements describes the data, for the report.
	Elements string
	// Input and Views must not change while the schedule runs.
	Input []byte
	Views []Buffer
}

// A claim travels as three fields of text, padded with zeros: terms, elements and place.
const claimField = 192

// verified puts rounds in front of s in which each rank compares its claim with that of
// the rank 1, 2, 4... before it. No rank gets past them unless all agree.
func (c *Comm) verified(s *Schedule) *Schedule {
	own, theirs := make([]byte, 3*claimField), make([]byte, 3*claimField)
	for i, text := range []string{s.Claim.Terms, s.Claim.Elements, c.e.current.String()} {
		copy(own[i*claimField:], text[max(len(text)-claimField, 0):])
	}
	var prelude []Step
	for n, rank, step := len(c.members), int(c.rank), 1; step < n; step *= 2 {
		prelude = append(prelude,
			Step{Action: SendStep, Peer: (rank + step) % n, A: own},
			Step{Action: RecvStep, Peer: (rank + n - step) % n, Dst: theirs},
			Step{Action: Fence})
	}
	checked := *s
	checked.Steps, checked.prelude = slices.Concat(prelude, s.Steps), len(prelude)
	return &checked
}

func (r *request) compareClaims() {
	run := r.parent.run
	own, theirs := run.schedule.Steps[0].A, r.buf.Data
	field := func(claim []byte, i int) string {
		return string(bytes.TrimRight(claim[i*claimField:][:claimField], "\x00"))
	}
	if field(own, 0) == field(theirs, 0) && run.check(r.result.Type, 0, 0) == nil {
		return
	}
	here, there := field(own, 0)+field(own, 1), field(theirs, 0)+field(theirs, 1)
	r.result.Err = fmt.Errorf("%w: %s here, and %s there", ErrDisagree, here, there)
	r.fault(fmt.Sprintf("the calls differ\n  here:  %s\n  there: %s, in %s", here, there, field(theirs, 2)))
}
