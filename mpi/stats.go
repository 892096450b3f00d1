package mpi

import (
	"time"

	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/internal/rank/monitor"
)

// Stats is what one rank has done, on all its communicators.
type Stats struct {
	// Elapsed is for how long it has counted.
	Elapsed time.Duration
	// Calls is by the name of the function.
	Calls map[string]CallStats
	// Traffic sums up the messages that it has received, those inside collectives too, and
	// its own RDMA on windows, as the protocols window/get and window/put.
	Traffic []Traffic
	// RDMAErrors counts, by transport, the failures whose data went in fragments instead.
	RDMAErrors map[string]int
	// Pending is how many operations have not ended, and Unmatched how many messages wait for a receive.
	Pending, Unmatched int

	rank int
}

// CallStats sums up the calls of one function that have returned.
type CallStats struct {
	Count         int
	Time, Longest time.Duration
}

// Traffic sums up the messages of one transport and protocol, which are named as by Comm.Route.
type Traffic struct {
	Transport, Protocol string
	Messages, Bytes     int
}

// Stats returns what rankrun --stats prints, for this rank and so far. It is not a collective.
//
// Counting costs each call a few microseconds. So without that flag it starts at the first
// call of Stats: a program that wants all its calls counted makes one after Init.
func (c *Comm) Stats() Stats {
	w := c.must("Stats").world
	totals := w.Totals()
	s := Stats{Elapsed: totals.Elapsed, Calls: map[string]CallStats{}, RDMAErrors: totals.RDMAErrors, rank: int(w.Self.Rank)}
	for name, calls := range totals.Calls {
		s.Calls[name] = CallStats(calls)
	}
	for _, path := range totals.Paths() {
		s.Traffic = append(s.Traffic, Traffic{path.Transport, path.Protocol, totals.Traffic[path].Messages, totals.Traffic[path].Bytes})
	}
	s.Pending, s.Unmatched = w.Engine.Backlog()
	return s
}

// String gives the tables that rankrun --stats prints.
func (s Stats) String() string {
	totals := oob.NewTotals()
	totals.Elapsed, totals.RDMAErrors = s.Elapsed, s.RDMAErrors
	for name, calls := range s.Calls {
		totals.Calls[name] = oob.Calls(calls)
	}
	for _, t := range s.Traffic {
		totals.Traffic[oob.Path{Transport: t.Transport, Protocol: t.Protocol}] = oob.Traffic{Messages: t.Messages, Bytes: t.Bytes}
	}
	return monitor.Tables([]int{s.rank}, totals)
}
