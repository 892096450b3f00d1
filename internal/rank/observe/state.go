package observe

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/pml"
)

// These bound a rank's answer.
const (
	maxWaits = 16
	maxPeers = 64
)

// describe puts an engine's snapshot into words.
func (o *Observer) describe(engine *pml.Engine, state *oob.State) {
	waits, unmatched := engine.Snapshot()
	index := map[oob.Need]int{}
	for _, w := range waits {
		site := siteOf(w.Stack)
		if w.Channel {
			site.Call = "Done"
		} else if len(w.Stack) > 0 && site.Call == "" {
			continue // it is the library's own goroutine
		}
		counted := map[int]bool{}
		for _, op := range w.For {
			need := o.needOf(site, op)
			i, known := index[need]
			if !known {
				i, index[need], state.Waits = len(state.Waits), len(state.Waits), append(state.Waits, oob.Wait{Need: need})
			}
			row := &state.Waits[i]
			if !counted[i] {
				counted[i] = true
				row.Goroutines++
			}
			if rank := int(op.Peer.Rank); o.inJob(op.Peer) && len(row.Peers) < maxPeers && !slices.Contains(row.Peers, rank) {
				row.Peers = append(row.Peers, rank)
			}
			const held = "a send is held, because the receiver has its fill of unmatched messages from this rank (RANKWIRE_UNEXPECTED_BUDGET)"
			if op.Held && !slices.Contains(state.Notes, held) {
				state.Notes = append(state.Notes, held)
			}
		}
		for _, near := range w.Near {
			state.Notes = append(state.Notes, o.nearMiss(site, near))
		}
	}
	if more := len(state.Waits) - maxWaits; more > 0 {
		state.Waits, state.Notes = state.Waits[:maxWaits], append(state.Notes, fmt.Sprintf("%d more waits are left out", more))
	}
	if unmatched > 0 {
		state.Notes = append(state.Notes, fmt.Sprintf("unmatched messages: %d", unmatched))
	}
}

func (o *Observer) inJob(peer btl.Name) bool { return peer.Rank >= 0 && peer.Job == o.self.Job }

func (o *Observer) needOf(site oob.Site, op pml.Operation) oob.Need {
	need := oob.Need{Site: site, Tag: tagName(op.Tag)}
	who := oob.Who
	if !o.inJob(op.Peer) {
		who = o.peerName(op.Peer)
	}
	switch {
	case op.Kind == pml.Closing:
		need.For, need.Tag, need.Collective = who+" to call Close", "", true
	case op.Step:
		need.For, need.Tag, need.Collective = fmt.Sprintf("%s, in collective %d", who, op.Tag), "", true
	case op.Matched:
		need.For = "the rest of a transfer with " + who
	case op.Held:
		need.For = "room at " + who
	case op.Kind == pml.Sending:
		need.For = "a receive by " + who
	default:
		need.For = "a message from " + who
	}
	if origin, ok := op.Origin.(*call); ok && origin.site != site {
		need.For += " (" + origin.String() + ")"
	}
	return need
}

func (o *Observer) nearMiss(site oob.Site, near pml.NearMiss) string {
	m, r := near.Message, near.Receive
	differs := "source"
	if m.Comm != r.Comm {
		differs = "communicator"
	} else if r.Tag != pml.AnyTag && m.Tag != r.Tag {
		differs = "tag"
	}
	return fmt.Sprintf("a message from %s with tag %d (%d bytes) would fit %s, but for its %s",
		o.peerName(m.Peer), m.Tag, m.Size, cmp.Or(site.String(), "a receive"), differs)
}

func (o *Observer) peerName(peer btl.Name) string {
	switch {
	case peer.Rank == pml.AnySource:
		return "any rank"
	case peer.Rank == pml.ProcNull:
		return "ProcNull"
	case o.inJob(peer):
		return "rank " + strconv.Itoa(int(peer.Rank))
	}
	return peer.String()
}

func tagName(tag int) string {
	if tag == pml.AnyTag {
		return "any"
	}
	return strconv.Itoa(tag)
}

// summary is what tells an operation from others of its call.
func (o *Observer) summary(op pml.Operation) string {
	switch {
	case op.Kind == pml.Collective:
		return fmt.Sprintf("collective %d", op.Tag)
	case op.Step:
		return fmt.Sprintf("collective %d, with %s", op.Tag, o.peerName(op.Peer))
	case op.Kind == pml.Sending:
		return fmt.Sprintf("%d bytes to %s with tag %d", op.Size, o.peerName(op.Peer), op.Tag)
	}
	return fmt.Sprintf("%d bytes from %s with tag %s", op.Size, o.peerName(op.Peer), tagName(op.Tag))
}
