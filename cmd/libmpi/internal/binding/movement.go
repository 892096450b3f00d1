package binding

import (
	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/view"
)

// The collectives that only move data.

func planBarrier(k *collective, c *communicator) {
	k.on(c, comm.Barrier)
	k.Element.Size = 0
}

func planBcast(k *collective, d data, root int, c *communicator) {
	if k.on(c, comm.Bcast) {
		k.fromRoot(root, d, d.repeated)
		return
	}
	b := d.buffer()
	if k.moves(b); k.rootedAt(root) {
		k.Src = b.packed()
	} else {
		k.Dst = k.output(b)
	}
}

// ownBlock returns the buffer that holds this rank's block, which is also one of many.
func ownBlock(own data, among buffer) buffer {
	if own.inPlace() {
		return among
	}
	b := own.buffer()
	if b.size() != among.size() {
		refuseOwnBlock(b, among)
	}
	return b
}

func refuseOwnBlock(a, b buffer) {
	refuse(abi.ErrTruncate, "this rank's own block has %d bytes on one side and %d on the other", a.size(), b.size())
}

// mustHaveRoom is for the root's own block in a roomy call.
func (k *collective) mustHaveRoom(sent, room buffer) {
	if sent.size() > room.size() || sent.size() < room.size() && k.c.core.World.Settings.Check {
		refuseOwnBlock(sent, room)
	}
}

// gathers plans the side of a rank that gets every block.
func (k *collective) gathers(send, recv data) {
	b := recv.buffer()
	k.moves(b)
	k.Dst, k.Src = k.output(b.part(0, b.count*k.c.size)), ownBlock(send, b.part(b.count*k.c.rank, b.count)).packed()
}

func (k *collective) gathersVarying(send data, blocks []buffer, roomy bool) {
	k.movesBytesOf(blocks)
	k.Irregular, k.Src = &comm.Irregular{Roomy: roomy}, ownBlock(send, blocks[k.c.rank]).packed()
	k.Dst, k.Irregular.DstCounts = k.joinedOutput(blocks)
}

func planGather(k *collective, send, recv data, root int, c *communicator) {
	switch {
	case k.on(c, comm.Gather):
		k.toRoot(root, send, func(n int) []view.Bytes { return views(recv.blocks(n)) })
	case k.rootedAt(root):
		k.gathers(send, recv)
	default:
		k.moves(send.buffer())
		k.Src = send.buffer().packed()
	}
}

func planGatherv(k *collective, send data, recv varying, root int, c *communicator) {
	switch {
	case k.on(c, comm.Gather):
		k.toRoot(root, send, func(n int) []view.Bytes { return views(recv.blocks(n)) })
	case k.rootedAt(root):
		blocks := recv.blocks(c.size)
		if own := blocks[root]; !send.inPlace() && send.buffer().size() != own.size() {
			k.mustHaveRoom(send.buffer(), own)
			own.unpack(send.buffer().packed())
			send.at = abi.InPlace
		}
		k.gathersVarying(send, blocks, true)
	default:
		k.movesBytesOf(send.blocks(1))
		k.Irregular, k.Src = new(comm.Irregular), send.buffer().packed()
	}
	k.roomy()
}

// scattersTo plans where the root's own block goes. In place it must not be written.
func (k *collective) scattersTo(recv data, among buffer) {
	if recv.inPlace() {
		k.Dst = make([]byte, among.size())
	} else {
		k.Dst = k.output(ownBlock(recv, among))
	}
}

func planScatter(k *collective, send, recv data, root int, c *communicator) {
	switch {
	case k.on(c, comm.Scatter):
		k.fromRoot(root, recv, send.blocks)
	case k.rootedAt(root):
		b := send.buffer()
		k.moves(b)
		k.Src = b.part(0, b.count*c.size).packed()
		k.scattersTo(recv, b)
	default:
		k.moves(recv.buffer())
		k.Dst = k.output(recv.buffer())
	}
}

func planScatterv(k *collective, send varying, recv data, root int, c *communicator) {
	switch {
	case k.on(c, comm.Scatter):
		k.fromRoot(root, recv, send.blocks)
	case k.rootedAt(root):
		blocks := send.blocks(c.size)
		k.movesBytesOf(blocks)
		k.Irregular = new(comm.Irregular)
		k.Src, k.Irregular.SrcCounts = joinedInput(blocks)
		if own := blocks[root]; recv.inPlace() {
			k.scattersTo(recv, own)
		} else {
			k.mustHaveRoom(own, recv.buffer())
			k.Dst = k.roomFor(recv.buffer())[:own.size()]
		}
	default:
		k.movesBytesOf(recv.blocks(1))
		k.Irregular, k.Dst = new(comm.Irregular), k.roomFor(recv.buffer())
	}
	k.roomy()
}

func planAllgather(k *collective, send, recv data, c *communicator) {
	if k.on(c, comm.Allgather) {
		k.across(views(recv.blocks(c.peers)), toAll(send.buffer(), c.peers))
	} else {
		k.gathers(send, recv)
	}
}

func planAllgatherv(k *collective, send data, recv varying, c *communicator) {
	if k.on(c, comm.Allgather) {
		k.across(views(recv.blocks(c.peers)), toAll(send.buffer(), c.peers))
	} else {
		k.gathersVarying(send, recv.blocks(c.size), false)
	}
}

func planAlltoall(k *collective, send, recv data, c *communicator) {
	if k.on(c, comm.Alltoall) {
		k.across(views(recv.blocks(c.peers)), views(send.blocks(c.peers)))
		return
	}
	in := recv.buffer()
	out := ownBlock(send, in)
	k.moves(in)
	k.Dst, k.Src = k.output(in.part(0, in.count*c.size)), out.part(0, out.count*c.size).packed()
}

func planAlltoallv(k *collective, send, recv varying, c *communicator) {
	k.alltoallw(c, recv.blocks(c.peers), send.at, send.blocks)
	k.roomy()
}

func planAlltoallw(k *collective, send, recv typed, c *communicator) {
	k.alltoallw(c, recv.blocks(c.peers), send.at, send.blocks)
	k.roomy()
}

func (k *collective) alltoallw(c *communicator, recv []buffer, from address, blocks func(n int) []buffer) {
	if k.on(c, comm.Alltoall) {
		k.across(views(recv), views(blocks(c.peers)))
		return
	}
	send, source := recv, func(rank int) view.Bytes { return view.Bytes{Data: recv[rank].packedCopy()} }
	if from != abi.InPlace {
		send = blocks(c.size)
		source = func(rank int) view.Bytes { return send[rank].view() }
	}
	k.movesBytesOf(recv, send)
	k.Irregular = &comm.Irregular{Recv: c.core.Alltoallw(func(rank int) view.Bytes { return recv[rank].view() }), Send: c.core.Alltoallw(source)}
}
