package binding

import (
	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/pml"
)

func sendTag(tag int) int {
	if tag < 0 {
		refuseTag(tag)
	}
	return tag
}

func recvTag(tag int) int {
	if tag == abi.AnyTag {
		return pml.AnyTag
	}
	return sendTag(tag)
}

// refuseTag is apart so that its callers are inlined.
//
//go:noinline
func refuseTag(tag int) { refuse(abi.ErrTag, "it is %d, and must not be negative", tag) }

//mpi:also Rsend
//mpi:wide Rsend_c
func mpiSend(b buffer, to, tag int, c *communicator) {
	check(c.core.PML.Send(forever, b.describe(new(pml.Buffer)), c.target(to), sendTag(tag), false))
}

func mpiSsend(b buffer, to, tag int, c *communicator) {
	check(c.core.PML.Send(forever, b.describe(new(pml.Buffer)), c.target(to), sendTag(tag), true))
}

func mpiRecv(b buffer, from, tag int, c *communicator, s *abi.Status) {
	got, err := c.core.PML.Recv(forever, b.describe(new(pml.Buffer)), c.source(from), recvTag(tag))
	report(s, got, c.remote)
	check(err)
}

func mpiSendrecv(out buffer, to, outTag int, in buffer, from, inTag int, c *communicator, s *abi.Status) {
	c.sendrecv(out.describe(new(pml.Buffer)), to, outTag, in, from, inTag, s)
}

func mpiSendrecvReplace(b buffer, to, outTag, from, inTag int, c *communicator, s *abi.Status) {
	c.sendrecv(b.copyOfMessage(), to, outTag, b, from, inTag, s)
}

func (b buffer) copyOfMessage() *pml.Buffer {
	return &pml.Buffer{Data: b.packedCopy(), Type: uint32(b.Signature), Elem: 1}
}

func (c *communicator) sendrecv(out *pml.Buffer, to, outTag int, in buffer, from, inTag int, s *abi.Status) {
	got, err := c.core.PML.Sendrecv(forever, out, c.target(to), sendTag(outTag), in.describe(new(pml.Buffer)), c.source(from), recvTag(inTag))
	report(s, got, c.remote)
	check(err)
}

func (c *communicator) isend(b buffer, to, tag int, synchronous bool) pml.Handle {
	return c.core.PML.Isend(b.describe(new(pml.Buffer)), c.target(to), sendTag(tag), synchronous)
}

func (c *communicator) irecv(b buffer, from, tag int) pml.Handle {
	return c.core.PML.Irecv(b.describe(new(pml.Buffer)), c.source(from), recvTag(tag))
}

//mpi:also Irsend
//mpi:wide Irsend_c
func mpiIsend(b buffer, to, tag int, c *communicator) abi.Handle {
	return newRequest(&c.object, c.isend(b, to, tag, false)).handle
}

func mpiIssend(b buffer, to, tag int, c *communicator) abi.Handle {
	return newRequest(&c.object, c.isend(b, to, tag, true)).handle
}

func mpiIrecv(b buffer, from, tag int, c *communicator) abi.Handle {
	return newRequest(&c.object, c.irecv(b, from, tag)).receiveOn(c)
}

// persistent makes a request that calls start each time.
func (c *communicator) persistent(start func() pml.Handle) *request {
	c.holds.Add(1)
	r := newRequest(&c.object, 0)
	r.state, r.start, r.comm = inactive, start, c
	return r
}

func (c *communicator) persistentSend(to, tag int, start func() pml.Handle) abi.Handle {
	c.target(to)
	sendTag(tag)
	return c.persistent(start).handle
}

//mpi:also Rsend_init
//mpi:wide Rsend_init_c
func mpiSendInit(b buffer, to, tag int, c *communicator) abi.Handle {
	return c.persistentSend(to, tag, func() pml.Handle { return c.isend(b, to, tag, false) })
}

func mpiSsendInit(b buffer, to, tag int, c *communicator) abi.Handle {
	return c.persistentSend(to, tag, func() pml.Handle { return c.isend(b, to, tag, true) })
}

func mpiRecvInit(b buffer, from, tag int, c *communicator) abi.Handle {
	c.source(from)
	recvTag(tag)
	return c.persistent(func() pml.Handle { return c.irecv(b, from, tag) }).receiveOn(c)
}

var anyBytes = pml.Buffer{Elem: 1}

func mpiProbe(from, tag int, c *communicator, s *abi.Status) {
	report(s, must(c.core.PML.Probe(forever, &anyBytes, c.source(from), recvTag(tag))), c.remote)
}

func mpiIprobe(from, tag int, c *communicator, flag *int32, s *abi.Status) {
	got, found, err := c.core.PML.Iprobe(&anyBytes, c.source(from), recvTag(tag))
	check(err)
	if *flag = 0; found {
		*flag = 1
		report(s, got, c.remote)
	}
}

// message is one that a probe has matched.
type message struct {
	receive pml.Handle
	comm    *communicator
}

var messages = table[message]{null: abi.MessageNull, class: abi.ErrRequest}

func (c *communicator) mprobe(from, tag int, wait bool, s *abi.Status) abi.Handle {
	if from == abi.ProcNull {
		report(s, pml.Status{Source: pml.ProcNull, Tag: pml.AnyTag}, 0)
		return abi.MessageNoProc
	}
	receive, got, err := c.core.PML.Mprobe(c.source(from), recvTag(tag), wait)
	if check(err); receive == 0 {
		return abi.MessageNull
	}
	report(s, got, c.remote)
	return messages.add(&message{receive, c})
}

func mpiMprobe(from, tag int, c *communicator, h *abi.Handle, s *abi.Status) {
	*h = c.mprobe(from, tag, true, s)
}

func mpiImprobe(from, tag int, c *communicator, found *int32, h *abi.Handle, s *abi.Status) {
	*h = c.mprobe(from, tag, false, s)
	*found = int32(flag(*h != abi.MessageNull))
}

func mpiImrecv(b buffer, h *abi.Handle) abi.Handle {
	if *h == abi.MessageNoProc {
		*h = abi.MessageNull
		return mpiIrecv(b, abi.ProcNull, abi.AnyTag, self)
	}
	m := messages.get(*h)
	engine.Imrecv(m.receive, b.describe(new(pml.Buffer)))
	messages.remove(h)
	return newRequest(&m.comm.object, m.receive).receiveOn(m.comm)
}

func mpiMrecv(b buffer, h *abi.Handle, s *abi.Status) { mpiWait(new(mpiImrecv(b, h)), s) }
