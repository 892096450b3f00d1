package mpi

import "github.com/rankwire/rankwire/internal/rank/comm"

// BarrierInit makes a persistent request, which runs a Barrier each time it is started.
//
// Like every persistent collective, it sends nothing until then. All ranks make their
// persistent collectives on a communicator in one order, and may start them in any. Each
// works on the same buffers every time. Wait does not release it: Free does.
func (c *Comm) BarrierInit() Request {
	return c.init(&plan{Name: "BarrierInit", Shape: comm.Shape{Kind: comm.Barrier, Root: ProcNull}}, c.checkNil())
}

// BcastInit makes a persistent Bcast.
func BcastInit[T any](c *Comm, buf []T, root int) Request {
	p := plan{Name: "BcastInit"}
	return c.init(&p, planBcast(c, &p, buf, root))
}

// GatherInit makes a persistent Gather.
func GatherInit[T any](c *Comm, dst, src []T, root int) Request {
	p := plan{Name: "GatherInit"}
	return c.init(&p, planGather(c, &p, dst, src, root))
}

// ScatterInit makes a persistent Scatter.
func ScatterInit[T any](c *Comm, dst, src []T, root int) Request {
	p := plan{Name: "ScatterInit"}
	return c.init(&p, planScatter(c, &p, dst, src, root))
}

// AllgatherInit makes a persistent Allgather.
func AllgatherInit[T any](c *Comm, dst, src []T) Request {
	p := plan{Name: "AllgatherInit"}
	return c.init(&p, planAllgather(c, &p, dst, src))
}

// AlltoallInit makes a persistent Alltoall.
func AlltoallInit[T any](c *Comm, dst, src []T) Request {
	p := plan{Name: "AlltoallInit"}
	return c.init(&p, planAlltoall(c, &p, dst, src))
}

// ReduceInit makes a persistent Reduce.
func ReduceInit[T any](c *Comm, dst, src []T, op Op, root int) Request {
	p := plan{Name: "ReduceInit"}
	return c.init(&p, planReduce(c, &p, op, dst, src, root))
}

// AllreduceInit makes a persistent Allreduce.
func AllreduceInit[T any](c *Comm, dst, src []T, op Op) Request {
	p := plan{Name: "AllreduceInit"}
	return c.init(&p, planElementwise(c, &p, op, dst, src, comm.Allreduce))
}

// ScanInit makes a persistent Scan.
func ScanInit[T any](c *Comm, dst, src []T, op Op) Request {
	p := plan{Name: "ScanInit"}
	return c.init(&p, planElementwise(c, &p, op, dst, src, comm.Scan))
}

// ExscanInit makes a persistent Exscan.
func ExscanInit[T any](c *Comm, dst, src []T, op Op) Request {
	p := plan{Name: "ExscanInit"}
	return c.init(&p, planElementwise(c, &p, op, dst, src, comm.Exscan))
}

// ReduceScatterInit makes a persistent ReduceScatter.
func ReduceScatterInit[T any](c *Comm, dst, src []T, op Op) Request {
	p := plan{Name: "ReduceScatterInit"}
	return c.init(&p, planReduceScatter(c, &p, op, dst, src))
}

// GathervInit makes a persistent Igatherv.
func GathervInit[T any](c *Comm, dst, src []T, counts []int, root int) Request {
	p := plan{Name: "GathervInit"}
	return c.init(&p, planGatherv(c, &p, dst, src, counts, root))
}

// ScattervInit makes a persistent Iscatterv.
func ScattervInit[T any](c *Comm, dst, src []T, counts []int, root int) Request {
	p := plan{Name: "ScattervInit"}
	return c.init(&p, planScatterv(c, &p, dst, src, counts, root))
}

// AllgathervInit makes a persistent Iallgatherv.
func AllgathervInit[T any](c *Comm, dst, src []T, counts []int) Request {
	p := plan{Name: "AllgathervInit"}
	return c.init(&p, planAllgatherv(c, &p, dst, src, counts))
}

// AlltoallvInit makes a persistent Ialltoallv.
func AlltoallvInit[T any](c *Comm, dst, src []T, dstCounts, srcCounts []int) Request {
	p := plan{Name: "AlltoallvInit"}
	return c.init(&p, planAlltoallv(c, &p, dst, src, dstCounts, srcCounts))
}

// ReduceScattervInit makes a persistent ReduceScatterv.
func ReduceScattervInit[T any](c *Comm, dst, src []T, counts []int, op Op) Request {
	p := plan{Name: "ReduceScattervInit"}
	return c.init(&p, planReduceScatterv(c, &p, op, dst, src, counts))
}
