package coll

import "github.com/rankwire/rankwire/internal/rank/coll/algo"

// Alltoall puts block j of rank i's src in block i of rank j's dst, which may be src.
// A block has size bytes.
func (b *Builder) Alltoall(dst, src []byte, size int) {
	b.stamp(algo.Alltoall, 0, size, 0)
	b.run(algo.Alltoall, dst, src, size, 0)
}

func (b *Builder) alltoall(a algo.Algorithm, dst, src *blocks) {
	t := b.team
	inPlace := same(dst.data, src.data)
	switch a {
	case algo.Bruck:
		b.bruckAlltoall(dst, src)
	case algo.Flat:
		b.flatAlltoall(dst.data, src.data, src.size)
	case algo.Pairwise:
		// Partners swap blocks, so in place needs room for only one.
		for round := range t.n {
			partner := (round + t.n - t.me) % t.n
			out := src.at(partner)
			if partner == t.me {
				continue
			}
			if inPlace {
				out = b.stage(b.spare(len(out)), out)
			}
			b.send(partner, out)
			b.recv(partner, dst.at(partner))
			b.fence()
		}
		b.copy(dst.at(t.me), src.at(t.me))
	default:
		var staged blocks
		if inPlace {
			staged = blocks{data: b.Take((t.n - 1) * src.size), size: src.size, first: 1}
		}
		for d := 1; d < t.n; d++ {
			out := src.at(t.after(d))
			if inPlace {
				out = b.stage(staged.at(d), out)
			}
			b.send(t.after(d), out)
		}
		b.recvFromAll(dst, src.at(t.me))
	}
}

// recvFromAll fills a block from each member, and copies this one's own while the messages travel.
// A receive of a large one comes first, since its sender waits for that.
func (b *Builder) recvFromAll(all *blocks, own []byte) {
	t := b.team
	if len(own) <= smallMessage {
		b.copy(all.at(t.me), own)
	}
	for d := 1; d < t.n; d++ {
		b.recv(t.after(-d), all.at(t.after(-d)))
	}
	if len(own) > smallMessage {
		b.copy(all.at(t.me), own)
	}
}

func (b *Builder) stage(room, data []byte) []byte {
	b.copy(room, data)
	return room
}

// flatAlltoall gathers all the blocks on member 0, which sorts and scatters them.
func (b *Builder) flatAlltoall(dst, src []byte, size int) {
	t := b.team
	if t.me != 0 {
		inPieces(b.send, 0, src)
		b.fence()
		inPieces(b.recv, 0, dst)
		return
	}
	rows := blocks{data: b.Take(t.n * len(src)), size: len(src)}
	for from := 1; from < t.n; from++ {
		inPieces(b.recv, from, rows.at(from))
	}
	b.copy(rows.at(0), src)
	b.fence()
	// Each column leaves as soon as it is whole, and the root's own is the last.
	columns := blocks{data: b.Take((t.n - 1) * len(dst)), size: len(dst), first: 1}
	for to := t.n - 1; to >= 0; to-- {
		column := blocks{data: dst, size: size}
		if to > 0 {
			column.data = columns.at(to)
		}
		for from := range t.n {
			b.copy(column.at(from), rows.at(from)[to*size:][:size])
		}
		if to > 0 {
			inPieces(b.send, to, column.data)
		}
	}
}

// inPieces moves buf in messages small enough to leave without an answer, which on a
// oversubscribed host would cost each side a turn on the CPU.
func inPieces(move func(peer int, buf []byte), peer int, buf []byte) {
	for ; len(buf) > smallMessage; buf = buf[smallMessage:] {
		move(peer, buf[:smallMessage])
	}
	move(peer, buf)
}

// bruckAlltoall sends the block for the member k places on by one hop for each bit
// of k. All the way it is a member's block number k, kept where the last one belongs.
func (b *Builder) bruckAlltoall(dst, src *blocks) {
	t, size := b.team, src.size
	if same(dst.data, src.data) {
		src = &blocks{data: b.stage(b.Take(len(src.data)), src.data), size: size}
	}
	b.copy(dst.at(t.me), src.at(t.me))
	out := blocks{data: b.Take(t.n / 2 * size), size: size}
	in := blocks{data: b.Take(t.n / 2 * size), size: size}
	for d := 1; d < t.n; d *= 2 {
		count := 0
		for k := d; k < t.n; k = (k + 1) | d {
			if k&(d-1) == 0 { // its first hop
				b.copy(out.at(count), src.at(t.after(k)))
			} else {
				b.copy(out.at(count), dst.at(t.after(-k)))
			}
			count++
		}
		b.send(t.after(d), out.span(0, count))
		b.recv(t.after(-d), in.span(0, count))
		b.fence()
		for i, k := 0, d; k < t.n; i, k = i+1, (k+1)|d {
			b.copy(dst.at(t.after(-k)), in.at(i))
		}
	}
}
