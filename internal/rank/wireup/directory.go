package wireup

import (
	"sync"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/boot"
)

// directory queues the peers of the rank's own job that the engine needs, for one goroutine to serve.
//
// A round trip to the launcher costs more than a connection, so the modexes that are wanted at the same
// time are fetched together. Once the rank has wanted more than a tree or a stencil would, so are their neighbours.
type directory struct {
	mu      sync.Mutex
	wanted  []int32
	serving bool

	// These are the serving goroutine's.
	wants   int
	fetched map[int32]bool
}

const (
	// A rank reads ahead once it has wanted manyPeers, and one in readAheadShare of the job.
	manyPeers, readAheadShare = 24, 16
	readAheadBlock            = 64
)

// need is called under the engine's lock.
func (r *Rank) need(peer btl.Name) {
	if peer.Job != r.Self.Job || peer == r.Self {
		r.fetches.Go(func() { r.connect(peer) })
	} else if r.directory.want(peer.Rank) {
		r.fetches.Go(r.serveDirectory)
	}
}

func (r *Rank) serveDirectory() {
	for wanted := r.directory.take(); len(wanted) > 0; wanted = r.directory.take() {
		r.directory.prefetch(r.Launcher, wanted)
		for _, rank := range wanted {
			r.connect(btl.Name{Job: r.Self.Job, Rank: rank})
		}
	}
}

// want reports whether the caller is to start the serving goroutine.
func (d *directory) want(rank int32) (start bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.wanted = append(d.wanted, rank)
	start, d.serving = !d.serving, true
	return start
}

// take empties the queue. If it was empty, the serving goroutine is to end.
func (d *directory) take() (wanted []int32) {
	d.mu.Lock()
	defer d.mu.Unlock()
	wanted, d.wanted, d.serving = d.wanted, nil, len(d.wanted) > 0
	return wanted
}

func (d *directory) prefetch(launcher boot.Launcher, wanted []int32) {
	size, block := launcher.Size(), int32(1)
	if d.wants += len(wanted); d.wants > max(manyPeers, size/readAheadShare) {
		block = readAheadBlock
	}
	if d.fetched == nil {
		d.fetched = map[int32]bool{}
	}
	var keys []string
	for _, want := range wanted {
		if d.fetched[want] {
			continue
		}
		first := want - want%block
		for rank := first; rank < min(first+block, int32(size)); rank++ {
			if !d.fetched[rank] {
				d.fetched[rank], keys = true, append(keys, rankKey("modex", rank))
			}
		}
	}
	launcher.Prefetch(keys)
}
