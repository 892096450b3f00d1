package wireup

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/rankwire/rankwire/btl"
)

// maxIdleJobs is how many jobs are remembered that no communicator here has a rank of.
// Such a job may not have closed its side yet, and may still dial.
const maxIdleJobs = 64

// joined is what a rank knows of other jobs.
type joined struct {
	mu   sync.Mutex
	jobs map[uint64]*job
	idle []uint64 // those that nothing holds, oldest first
}

type job struct {
	public, shared []byte // its key, and the secret that the two jobs share
	modexes        map[int32]modex
	holds          int
}

func (j *joined) secretOf(id uint64) []byte {
	j.mu.Lock()
	defer j.mu.Unlock()
	if known := j.jobs[id]; known != nil {
		return known.shared
	}
	return nil
}

func (j *joined) modexOf(peer btl.Name) (modex, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if known := j.jobs[peer.Job]; known != nil && known.modexes[peer.Rank] != nil {
		return known.modexes[peer.Rank], nil
	}
	return nil, errors.New("this rank has not joined it")
}

func (r *Rank) remember(p identity) error {
	j := &r.joined
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.jobs == nil {
		j.jobs = map[uint64]*job{}
	}
	if known := j.jobs[p.Name.Job]; known == nil {
		shared, err := r.secretWith(p.key)
		if err != nil {
			return err
		}
		j.jobs[p.Name.Job] = &job{public: p.key, shared: shared, modexes: map[int32]modex{}}
	} else if !bytes.Equal(known.public, p.key) {
		return fmt.Errorf("two jobs claim the id %016x", p.Name.Job)
	}
	j.jobs[p.Name.Job].modexes[p.Name.Rank] = p.modex
	j.count(p.Name.Job, 0)
	return nil
}

// Hold keeps what has been learnt of some ranks' jobs, until release is called.
func (r *Rank) Hold(ranks ...btl.Name) (release func()) {
	j := &r.joined
	j.mu.Lock()
	defer j.mu.Unlock()
	var held []uint64
	for i, name := range ranks {
		if (i == 0 || name.Job != ranks[i-1].Job) && j.jobs[name.Job] != nil {
			held = append(held, name.Job)
			j.count(name.Job, +1)
		}
	}
	return func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		for _, id := range held {
			j.count(id, -1)
		}
	}
}

// count changes the holds on a job, which is then the latest to have been used.
func (j *joined) count(id uint64, more int) {
	j.idle = slices.DeleteFunc(j.idle, func(other uint64) bool { return other == id })
	if j.jobs[id].holds += more; j.jobs[id].holds == 0 {
		j.idle = append(j.idle, id)
	}
	if len(j.idle) > maxIdleJobs {
		delete(j.jobs, j.idle[0])
		j.idle = slices.Delete(j.idle, 0, 1)
	}
}
