package observe

import (
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/pml"
)

// maxEvents is how much of its trace a rank holds. With a slow monitor, the rank slows down.
const maxEvents = 512

type stack [16]uintptr

// record holds what the rank has done since it last told the monitor.
type record struct {
	mu       sync.Mutex // taken after the engine's lock
	sites    map[stack]oob.Site
	tracks   []*call // nil where free
	events   []oob.Event
	totals   oob.Totals
	sent     oob.Totals // all that the monitor has had
	counting bool
	since    time.Time
	latest   int64 // the last time in the trace
	faults   int
}

// call implements pml.Call.
type call struct {
	o      *Observer
	site   oob.Site
	start  time.Time
	begin  int64 // in the trace
	track  int
	detail string
	begun  bool // the trace has its beginning
	left   bool
}

// enter is pml.Config.Observe.
func (o *Observer) enter() pml.Call {
	var s stack
	depth := runtime.Callers(4, s[:]) // from the caller of Engine.enter
	o.record.mu.Lock()
	defer o.record.mu.Unlock()
	site, known := o.sites[s]
	if !known {
		site = siteOf(slices.Clone(s[:depth]))
		site.Call = cmp.Or(site.Call, "(library)")
		o.sites[s] = site
	}
	return o.open(site)
}

func (o *Observer) open(site oob.Site) *call {
	c := &call{o: o, site: site, start: time.Now(), track: slices.Index(o.tracks, nil)}
	if c.track < 0 {
		c.track, o.tracks = len(o.tracks), append(o.tracks, nil)
	}
	c.begin, o.tracks[c.track] = o.stamp(c.start), c
	return c
}

// stamp gives the host's time, which its ranks share. Stamps are some way apart, so that
// a viewer which rounds them still finds an arrow's end inside its call.
func (o *Observer) stamp(t time.Time) int64 {
	o.latest = max(t.UnixNano(), o.latest+2*apart)
	return o.latest
}

const apart = 4

func (c *call) String() string { return c.site.String() }

func (c *call) Leave(idle bool) {
	o, now := c.o, time.Now()
	o.record.mu.Lock()
	defer o.record.mu.Unlock()
	if took := now.Sub(c.start); o.counting {
		o.totals.Calls[c.site.Call] = o.totals.Calls[c.site.Call].Plus(oob.Calls{Count: 1, Time: took, Longest: took})
	}
	c.close(now, idle)
}

func (c *call) close(now time.Time, idle bool) {
	o := c.o
	c.left, o.tracks[c.track] = true, nil
	e := oob.Event{Kind: oob.End, Track: c.track, Time: o.stamp(now), Site: c.site, Detail: c.detail}
	if !c.begun {
		e.Kind, e.Time, e.Duration = oob.Whole, c.begin, time.Duration(e.Time-c.begin)
	}
	if c.begun || !idle {
		o.trace(e)
	}
}

func (c *call) Started(op pml.Operation) {
	if c.o.tracing() {
		c.o.record.mu.Lock()
		defer c.o.record.mu.Unlock()
		c.mention(op)
	}
}

func (c *call) Ended(op pml.Operation) {
	o := c.o
	o.record.mu.Lock()
	defer o.record.mu.Unlock()
	if (op.OneSided && op.Size > 0 || !op.OneSided && op.Kind == pml.Receiving) && o.counting {
		path := oob.Path{Transport: op.Path.Module, Protocol: "eager"}
		if op.OneSided {
			path.Protocol = "window/" + op.Path.Method.String()
		} else if !op.Path.Eager {
			path.Protocol = "rendezvous/" + op.Path.Method.String()
		}
		o.totals.Traffic[path] = o.totals.Traffic[path].Plus(oob.Traffic{Messages: 1, Bytes: op.Size})
	}
	if op.RDMAErrors > 0 && o.counting {
		o.totals.RDMAErrors[op.Path.Module] += op.RDMAErrors
	}
	if op.Kind == pml.Sending && !op.Step && !op.OneSided && o.tracing() {
		o.trace(oob.Event{Kind: oob.Sent, Track: c.track, Time: c.begin + apart, Arrow: arrow(o.self, op.Peer, op.Serial)})
	}
}

func (c *call) Delivered(op pml.Operation) {
	o := c.o
	if !o.tracing() {
		return
	}
	o.record.mu.Lock()
	defer o.record.mu.Unlock()
	if c.left { // an arrow needs a call to end in
		c = o.open(oob.Site{Call: "(arrival)", Place: c.site.Place})
		defer func() { c.close(time.Now(), false) }()
	}
	c.mention(op)
	o.trace(oob.Event{Kind: oob.Received, Track: c.track, Time: o.stamp(time.Now()), Arrow: arrow(op.Peer, o.self, op.Serial)})
}

func (c *call) mention(op pml.Operation) {
	const enough = 200
	switch {
	case c.detail == "":
		c.detail = c.o.summary(op)
	case len(c.detail) < enough:
		c.detail += "; " + c.o.summary(op)
	}
}

// arrow names a message alike on both its ranks.
func arrow(from, to btl.Name, serial uint32) uint64 {
	var b []byte
	for _, n := range [...]uint64{from.Job, uint64(from.Rank), to.Job, uint64(to.Rank), uint64(serial)} {
		b = binary.LittleEndian.AppendUint64(b, n)
	}
	h := fnv.New64a()
	h.Write(b)
	return h.Sum64()
}

func (c *call) Fault(op pml.Operation, what string) {
	o := c.o
	o.record.mu.Lock()
	defer o.record.mu.Unlock()
	o.faults++
	o.send(oob.Message{Kind: oob.Fault, Data: []byte(c.String() + " (" + o.summary(op) + "): " + what)})
}

func (o *Observer) tracing() bool { return o.Settings.Trace != "" }

func (o *Observer) trace(e oob.Event) {
	if !o.tracing() {
		return
	}
	if o.events = append(o.events, e); len(o.events) == maxEvents {
		o.sendEvents()
	}
}

func (o *Observer) sendEvents() {
	if len(o.events) > 0 {
		o.send(oob.Encode(oob.Trace, oob.Timeline{Events: o.events}))
		o.events = o.events[:0]
	}
}

// Flush sends what has been recorded, with the beginning of each call that has not
// returned, since it may never do so.
func (o *Observer) Flush() {
	o.record.mu.Lock()
	defer o.record.mu.Unlock()
	for _, c := range o.tracks {
		if c != nil && !c.begun {
			c.begun = true
			o.trace(oob.Event{Kind: oob.Begin, Track: c.track, Time: c.begin, Site: c.site, Detail: c.detail})
		}
	}
	o.sendEvents()
	if now := time.Now(); o.Settings.Stats && !o.since.IsZero() {
		o.totals.Elapsed = now.Sub(o.since)
		o.send(oob.Encode(oob.Stats, o.totals))
		o.sent.Add(o.totals)
		o.totals, o.since = oob.NewTotals(), now
	}
}

// Totals returns all that has been counted, and starts the counting if the settings have not.
func (o *Observer) Totals() oob.Totals {
	o.engine.Observe(o.enter)
	o.record.mu.Lock()
	defer o.record.mu.Unlock()
	if !o.counting {
		o.counting, o.since = true, time.Now()
	}
	all := oob.NewTotals()
	all.Add(o.sent)
	all.Add(o.totals)
	all.Elapsed += time.Since(o.since)
	return all
}
