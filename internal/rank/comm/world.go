package comm

import (
	"errors"
	"sync/atomic"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/segment"
	"github.com/rankwire/rankwire/internal/rank/coll"
	"github.com/rankwire/rankwire/internal/rank/group"
	"github.com/rankwire/rankwire/internal/rank/wireup"
)

// World is what the communicators of one rank share.
type World struct {
	*wireup.Rank
	ids      atomic.Uint64
	builders coll.Pool
}

// NewWorld returns the communicator of all the ranks of a job.
func NewWorld(rank *wireup.Rank) *Comm {
	w := &World{Rank: rank}
	return w.NewComm(w.idOf(0, 0), group.OfJob(rank.Self.Job, rank.Hosts))
}

// newID returns an id for a communicator. No other call in the job gives the same,
// and the job's own random id sets it apart from those of other jobs.
func (w *World) newID() uint64 { return w.idOf(w.Self.Rank, w.ids.Add(1)) }

func (w *World) idOf(rank int32, count uint64) uint64 {
	return (w.Self.Job + uint64(rank)<<42 + count) << 1
}

// NewComm makes this rank's side of a communicator, whose id is as for pml.Engine.NewComm.
func (w *World) NewComm(id uint64, g group.Group) *Comm {
	rank := g.Rank(w.Self)
	return &Comm{
		PML: w.Engine.NewComm(id, rank, g.Members), World: w, Group: g, Rank: rank,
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
