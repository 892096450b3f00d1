package comm

import (
	"errors"
	"sync"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/segment"
	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/internal/rank/group"
	"github.com/rankwire/rankwire/internal/rank/wireup"
)

// World is what the communicators of one rank share.
type World struct {
	*wireup.Rank
	builders coll.Pool
}

// NewWorld returns the communicator of all the ranks of a job.
func NewWorld(rank *wireup.Rank) *Comm {
	w := &World{Rank: rank}
	return w.NewComm(rank.WorldID(), group.OfJob(rank.Self.Job, rank.Hosts))
}

// NewComm makes this rank's side of a communicator, whose id is as for pml.Engine.NewComm.
func (w *World) NewComm(id uint64, g group.Group) *Comm {
	rank := g.Rank(w.Self)
	return &Comm{
		PML: w.Engine.NewComm(id, rank, g.Members), World: w, Group: g, Rank: rank,
		id: id, release: sync.OnceFunc(w.Hold(g.Members...)),
		placement: coll.NewGroup(rank, g.Hosts, w.Oversubscribed, w.Settings.Coll),
	}
}

// NewSegment returns zeroed memory that the modules have registered once for all.
func (w *World) NewSegment(size int) (segment.Segment, segment.Ref, error) {
	s, ref, err := segment.New(size)
	if err != nil {
		return s, ref, err
	}
	if err := w.Engine.Keep(btl.Segment(s)); err != nil {
		return segment.Segment{}, ref, errors.Join(err, segment.Release(s))
	}
	return s, ref, nil
}
