package oob

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Timeline is a part of a rank's trace.
type Timeline struct {
	Events []Event
}

// EventKind is the letter of an event's phase in the Trace Event format.
type EventKind byte

// The kinds of event.
const (
	Whole    EventKind = 'X' // a call
	Begin    EventKind = 'B' // a call that had not returned when its part was sent
	End      EventKind = 'E'
	Sent     EventKind = 's' // the start of an arrow, inside a call
	Received EventKind = 'f' // its end
)

// Event is something that happened on a rank.
type Event struct {
	Kind     EventKind
	Track    int   // calls that overlap have different tracks
	Time     int64 // of the host's clock, in nanoseconds since 1970
	Duration time.Duration
	Site     Site
	Detail   string
	Arrow    uint64 // the same at both ends of a message
}

// Totals count what a rank has done.
type Totals struct {
	Elapsed time.Duration
	Calls   map[string]Calls
	Traffic map[Path]Traffic // as received
	// RDMAErrors counts, for each transport, the failures that fragments have made up for.
	RDMAErrors map[string]int
}

// Calls sums up the calls of one function.
type Calls struct {
	Count         int
	Time, Longest time.Duration
}

// Plus returns the totals of both.
func (c Calls) Plus(o Calls) Calls {
	return Calls{c.Count + o.Count, c.Time + o.Time, max(c.Longest, o.Longest)}
}

// Path is how a message travelled.
type Path struct{ Transport, Protocol string }

// Traffic sums up the messages of one path.
type Traffic struct{ Messages, Bytes int }

// Plus returns the totals of both.
func (t Traffic) Plus(o Traffic) Traffic { return Traffic{t.Messages + o.Messages, t.Bytes + o.Bytes} }

// NewTotals returns totals of nothing.
func NewTotals() Totals {
	return Totals{Calls: map[string]Calls{}, Traffic: map[Path]Traffic{}, RDMAErrors: map[string]int{}}
}

// Add counts o in too.
func (t *Totals) Add(o Totals) {
	t.Elapsed += o.Elapsed
	for name, calls := range o.Calls {
		t.Calls[name] = t.Calls[name].Plus(calls)
	}
	for path, traffic := range o.Traffic {
		t.Traffic[path] = t.Traffic[path].Plus(traffic)
	}
	for transport, n := range o.RDMAErrors {
		t.RDMAErrors[transport] += n
	}
}

// Paths lists those that have had traffic, in order.
func (t *Totals) Paths() []Path {
	return slices.SortedFunc(maps.Keys(t.Traffic), func(a, b Path) int {
		return cmp.Or(cmp.Compare(a.Transport, b.Transport), cmp.Compare(a.Protocol, b.Protocol))
	})
}
