package pml

import "context"

// Parcel is a message of an Exchange.
type Parcel struct {
	Rank int
	Data []byte
}

// exchange is one rank's part in a nonblocking consensus (NBX). It sends its parcels, and takes
// any that come. Once all of its own are acknowledged it enters a barrier, and when that ends
// no parcel is left anywhere. An acknowledgement takes a round less than a synchronous send.
type exchange struct {
	c               *Comm
	like            *Buffer
	dataTag, ackTag int32
	pending         []*request // sends, and the receives of acknowledgements
	incoming        *request
	barrier         *request
	failure         error
}

// Exchange is a collective in which no rank knows which will send to it. Like has the elements' type,
// and barrier is a schedule for one. Room is called, without the lock, for each parcel that comes.
func (c *Comm) Exchange(ctx context.Context, out []Parcel, like *Buffer, barrier *Schedule, room func(from, size int) []byte) error {
	e := c.e
	call := e.enter()
	defer e.leave(call)
	if c.err != nil { // nothing starts, so there is nothing to revoke
		return &Failure{Result: Result{Source: ProcNull, Err: c.err}, Kind: Collective}
	}
	barrierTag := c.nextCollective()
	x := exchange{c: c, like: like, dataTag: c.nextCollective(), ackTag: c.nextCollective()}
	if c.broken != nil {
		out = nil // the barrier says why
	}
	for _, parcel := range out {
		x.send(parcel.Data, parcel.Rank, x.dataTag)
	}
	for _, parcel := range out {
		x.pending = append(x.pending, x.receive(parcel.Rank, x.ackTag))
	}
	for x.incoming = x.receive(AnySource, x.dataTag); x.failure == nil && (x.barrier == nil || x.barrier.state.active()); {
		switch in := x.incoming; {
		case in.state == claimed:
			in.grow(func(size int) []byte { return room(in.result.Source, size) })
		case in.state == ended:
			x.take(room)
		case len(x.pending) > 0 && x.pending[0].state == ended:
			x.check(x.pending[0].collect())
			x.pending = x.pending[1:]
		case len(x.pending) == 0 && x.barrier == nil:
			e.current = call // other calls may have come meanwhile
			x.barrier = e.scheduler.start(c, barrier, barrierTag, true)
		case !x.wait(ctx):
			x.check(Status{}, &Failure{Result: Result{Source: ProcNull, Err: ctx.Err()}})
		}
	}
	x.finish(ctx, room)
	return x.failure
}

func (x *exchange) key(source, tag int32) key { return key{x.c.id | collectiveBit, source, tag} }

func (x *exchange) send(data []byte, to int, tag int32) {
	buf, k := Buffer{Data: data, Type: x.like.Type, Timed: x.like.Timed}, x.key(x.c.rank, tag)
	if p := x.c.inUse(to); p == nil || !p.writeEager(k, &buf, 0, nil) {
		r := x.c.newRequest(sending, &buf, to, k)
		r.blocking = true
		r.postSend()
		x.pending = append(x.pending, r)
	}
}

func (x *exchange) receive(from int, tag int32) *request {
	r := x.c.newRequest(receiving, x.like, from, x.key(int32(from), tag))
	r.blocking, r.elastic = true, from == AnySource
	x.c.e.matcher.post(r)
	return r
}

// take acknowledges the parcel that has come.
func (x *exchange) take(room func(from, size int) []byte) {
	status, err := x.incoming.collect()
	if x.incoming = nil; err != nil {
		x.check(status, err)
		return
	}
	x.send(nil, status.Source, x.ackTag)
	if x.incoming = x.receive(AnySource, x.dataTag); status.Count == 0 {
		x.c.e.progress.leave()
		room(status.Source, 0)
		x.c.e.progress.lock()
	}
}

// wait reports false if ctx has ended.
func (x *exchange) wait(ctx context.Context) bool {
	p, awaited := &x.c.e.progress, []*request{x.incoming, x.barrier}
	if len(x.pending) > 0 {
		awaited[1] = x.pending[0]
	}
	w := p.newWaiter(true)
	defer p.releaseWaiter(w)
	for _, r := range awaited {
		r.waiters = append(r.waiters, w)
		defer r.forget(w)
	}
	return p.wait(ctx, w)
}

// check keeps the first failure, which the other ranks must hear of.
func (x *exchange) check(_ Status, err error) {
	if f, failed := err.(*Failure); failed && x.failure == nil { //nolint:errorlint // it is not wrapped yet
		f.Kind, x.failure = Collective, f
		x.c.revoke(blame(&f.Result))
	}
}

// finish ends what is left: after a failure anything, and otherwise acknowledgements on their way out.
func (x *exchange) finish(ctx context.Context, room func(from, size int) []byte) {
	if x.barrier != nil {
		x.check(x.barrier.finish(ctx))
	}
	if in := x.incoming; in != nil {
		in.cancel(errCancelled)
		if in.await(nil, true); in.state == claimed { //nolint:staticcheck // it is cancelled already
			in.grow(func(size int) []byte { return room(in.result.Source, size) })
		}
		x.pending = append(x.pending, in)
	}
	for _, r := range x.pending {
		if x.failure != nil {
			r.cancel(x.failure)
		}
		_, _ = r.finish(ctx) // the outcome is known
	}
}
