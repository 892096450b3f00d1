package binding

import (
	"slices"
	"strconv"
	"sync"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/internal/mem/segment"
	"github.com/rankwire/rankwire/internal/rank/rma"
)

// Large memory from MPI_Alloc_mem is like that of mpi.Alloc, which other ranks map.
// Each such allocation holds a descriptor, so beyond a few it comes from malloc too.
const (
	leastMappable = 64 << 10
	maxMappable   = 64
)

var mappable struct {
	sync.Mutex
	all []*rma.Allocation
}

func mpiAllocMem(size aint, hints *info) address {
	if size < 0 {
		refuse(abi.ErrSize, "it is %d", size)
	}
	alignment := 64
	for _, e := range hints.all() {
		if n, err := strconv.Atoi(e.value); e.key == "mpi_minimum_memory_alignment" && err == nil && n&(n-1) == 0 {
			alignment = max(alignment, n)
		}
	}
	mappable.Lock()
	defer mappable.Unlock()
	if size >= leastMappable && alignment <= firstAddress && len(mappable.all) < maxMappable {
		if s, ref, err := world.core.World.NewSegment(size); err == nil {
			mappable.all = append(mappable.all, &rma.Allocation{Segment: s, Ref: ref})
			return startOf(s.Data)
		}
	}
	memory := host.Malloc(size, alignment)
	if memory == 0 {
		refuse(abi.ErrNoMem, "%d bytes are asked for", size)
	}
	return memory
}

func mpiFreeMem(memory address) {
	mappable.Lock()
	defer mappable.Unlock()
	i := slices.IndexFunc(mappable.all, func(a *rma.Allocation) bool { return startOf(a.Segment.Data) == memory })
	if i < 0 {
		host.Free(memory)
		return
	}
	s := mappable.all[i].Segment
	check(engine.Forget(btl.Segment(s)))
	mappable.all = slices.Delete(mappable.all, i, i+1)
	check(segment.Release(s))
}

// allocationOf returns the mappable memory that holds all of buf, or nil.
func allocationOf(buf []byte) *rma.Allocation {
	mappable.Lock()
	defer mappable.Unlock()
	if i := slices.IndexFunc(mappable.all, func(a *rma.Allocation) bool { return a.Holds(buf) }); i >= 0 {
		return mappable.all[i]
	}
	return nil
}
