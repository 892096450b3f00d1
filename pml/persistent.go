package pml

// A persistent schedule keeps its request, its tag, and the registrations of its buffers.

// Init makes a request that runs s at each Engine.Start. All ranks make theirs in one order, but
// may start them in any. A Claim is compared at each start, unless it has no Terms.
func (c *Comm) Init(s *Schedule) Handle {
	defer c.e.leave(c.e.enter())
	if s.Claim != nil && s.Claim.Terms != "" {
		s = c.verified(s)
	}
	c.persistents++
	r := c.e.requests.get()
	s.run = run{
		schedule: s, comm: c, request: r, detached: true, signature: signature(s.Type, s.Stamp), registered: map[*Step]*registration{},
		key: key{c.id | collectiveBit, c.rank, int32(c.persistents%persistentBit | persistentBit)},
	}
	r.role, r.comm, r.run = scheduling, c, &s.run
	return r.persist()
}

func (z *scheduler) restart(r *request) {
	r.run.next, r.run.pending, r.attendants = 0, 1, 0
	z.holdIn(r, r.run)
	z.advance(r.run, false)
}

// lastingRegistration returns where the registration of a step's buffer is kept, or nil if it ends with the request.
func (r *request) lastingRegistration() *registration {
	if r.parent == nil || r.parent.run.registered == nil {
		return nil
	}
	all := r.parent.run.registered
	if all[r.step] == nil {
		all[r.step] = new(registration)
	}
	return all[r.step]
}

func (run *run) deregister() {
	for i := range run.schedule.Steps {
		if kept := run.registered[&run.schedule.Steps[i]]; kept != nil {
			kept.deregister()
		}
	}
}

// release is put for a request that may be a persistent schedule, which is not running.
func (t *requests) release(r *request) {
	if run := r.run; run != nil && r.persistent {
		if run.deregister(); run.schedule.Release != nil {
			defer run.schedule.Release()
		}
		run.registered = nil
	}
	t.put(r)
}
