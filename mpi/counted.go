package mpi

import (
	"github.com/rankwire/rankwire/internal/mem/bulk"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/view"
)

// Igatherv starts a gather into the root's dst, whose blocks have so many elements. The
// others' dst and counts may be nil.
//
// Like every nonblocking v form, it is told the counts that the blocking form finds out, and
// fills dst where that appends to it. So all ranks must use the same form. Counts may be changed once it has returned.
// To work in place, src is this rank's block of dst.
func Igatherv[T any](c *Comm, dst, src []T, counts []int, root int) Request {
	p := plan{Name: "Igatherv"}
	return c.start(&p, planGatherv(c, &p, dst, src, counts, root))
}

func planGatherv[T any](c *Comm, p *plan, dst, src []T, counts []int, root int) error {
	err := rooted[T](c, p, root)
	p.Kind, p.Src, p.Irregular = comm.Gather, bytesOf(src), new(comm.Irregular)
	if err == nil && c.rank == root {
		p.Dst, p.Irregular.DstCounts, err = bytesOf(dst), counts, checkBlock(c, dst, src, counts, names{"dst", "src"})
	}
	return err
}

// Iscatterv is the reverse of Igatherv.
func Iscatterv[T any](c *Comm, dst, src []T, counts []int, root int) Request {
	p := plan{Name: "Iscatterv"}
	return c.start(&p, planScatterv(c, &p, dst, src, counts, root))
}

func planScatterv[T any](c *Comm, p *plan, dst, src []T, counts []int, root int) error {
	err := rooted[T](c, p, root)
	p.Kind, p.Dst, p.Irregular = comm.Scatter, bytesOf(dst), new(comm.Irregular)
	if err == nil && c.rank == root {
		p.Src, p.Irregular.SrcCounts, err = bytesOf(src), counts, checkBlock(c, src, dst, counts, names{"src", "dst"})
	}
	return err
}

// Iallgatherv is Igatherv to every rank.
func Iallgatherv[T any](c *Comm, dst, src []T, counts []int) Request {
	p := plan{Name: "Iallgatherv"}
	return c.start(&p, planAllgatherv(c, &p, dst, src, counts))
}

func planAllgatherv[T any](c *Comm, p *plan, dst, src []T, counts []int) error {
	if err := unrooted[T](c, p); err != nil {
		return err
	}
	p.Kind, p.Dst, p.Src, p.Irregular = comm.Allgather, bytesOf(dst), bytesOf(src), &comm.Irregular{DstCounts: counts}
	return checkBlock(c, dst, src, counts, names{"dst", "src"})
}

// Ialltoallv starts an all-to-all of blocks with so many elements. The buffers must be apart.
func Ialltoallv[T any](c *Comm, dst, src []T, dstCounts, srcCounts []int) Request {
	p := plan{Name: "Ialltoallv"}
	return c.start(&p, planAlltoallv(c, &p, dst, src, dstCounts, srcCounts))
}

func planAlltoallv[T any](c *Comm, p *plan, dst, src []T, dstCounts, srcCounts []int) error {
	if err := c.checkNil(); err != nil {
		return err
	}
	if err := c.checkCounts("dstCounts", dstCounts, "dst", len(dst)); err != nil {
		return err
	}
	if err := c.checkCounts("srcCounts", srcCounts, "src", len(src)); err != nil {
		return err
	}
	if bulk.Overlap(bytesOf(dst), bytesOf(src)) {
		return invalid("dst and src overlap")
	}
	return planAlltoallw(c, p, cut(dst, dstCounts), cut(src, srcCounts))
}

func cut[T any](buf []T, counts []int) []View[T] {
	blocks := make([]View[T], len(counts))
	for i, count := range counts {
		blocks[i], buf = Whole(buf[:count]), buf[count:]
	}
	return blocks
}

// Alltoallw sends send[j] of rank i to recv[i] of rank j, which must have as many elements.
// The views may lie in one slice, but one that is received into must share no element with another.
func Alltoallw[T any](c *Comm, recv, send []View[T]) error {
	p := plan{Name: "Alltoallw"}
	return c.run(&p, planAlltoallw(c, &p, recv, send))
}

// Ialltoallw starts an Alltoallw.
func Ialltoallw[T any](c *Comm, recv, send []View[T]) Request {
	p := plan{Name: "Ialltoallw"}
	return c.start(&p, planAlltoallw(c, &p, recv, send))
}

func planAlltoallw[T any](c *Comm, p *plan, recv, send []View[T]) error {
	if err := unrooted[T](c, p); err != nil {
		return err
	}
	if len(recv) != c.size || len(send) != c.size {
		return invalid("recv has %d views and send %d, and each must have one for each of %d ranks", len(recv), len(send), c.size)
	}
	p.Kind, p.Irregular = comm.Alltoall, &comm.Irregular{
		Recv: c.core.Alltoallw(func(rank int) view.Bytes { return recv[rank].bytes() }),
		Send: c.core.Alltoallw(func(rank int) view.Bytes { return send[rank].bytes() }),
	}
	return nil
}

// ReduceScatterv is ReduceScatter with blocks of so many elements. All ranks pass the same counts.
// To work in place, dst is this rank's block of src, or the start of src.
func ReduceScatterv[T any](c *Comm, dst, src []T, counts []int, op Op) error {
	p := plan{Name: "ReduceScatterv"}
	return c.run(&p, planReduceScatterv(c, &p, op, dst, src, counts))
}

// IreduceScatterv starts a ReduceScatterv.
func IreduceScatterv[T any](c *Comm, dst, src []T, counts []int, op Op) Request {
	p := plan{Name: "IreduceScatterv"}
	return c.start(&p, planReduceScatterv(c, &p, op, dst, src, counts))
}

func planReduceScatterv[T any](c *Comm, p *plan, op Op, dst, src []T, counts []int) error {
	if err := reducing[T](c, p, comm.ReduceScatter, op); err != nil {
		return err
	}
	p.Dst, p.Src, p.Irregular = bytesOf(dst), bytesOf(src), &comm.Irregular{SrcCounts: counts}
	if len(dst) <= len(src) && sameSlice(dst, src[:len(dst)]) {
		dst = make([]T, len(dst)) // only its length is left to check
	}
	return checkBlock(c, src, dst, counts, names{"src", "dst"})
}

// checkBlock is ownBlock for blocks of so many elements.
func checkBlock[T any](c *Comm, whole, block []T, counts []int, n names) error {
	if err := c.checkCounts("counts", counts, n.whole, len(whole)); err != nil {
		return err
	}
	start := 0
	for _, count := range counts[:c.rank] {
		start += count
	}
	switch {
	case len(block) != counts[c.rank]:
		return invalid("%s has %d elements, and counts[%d] is %d", n.block, len(block), c.rank, counts[c.rank])
	case bulk.Overlap(bytesOf(whole), bytesOf(block)) && &block[0] != &whole[start]:
		return invalid("dst and src overlap in part: %s must be apart from %s, or this rank's block of it", n.block, n.whole)
	}
	return nil
}
