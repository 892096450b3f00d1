package binding

import (
	"errors"
	"slices"
	"strconv"
	"sync"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/internal/mem/segment"
	"github.com/rankwire/rankwire/internal/rank/rma"
	"github.com/rankwire/rankwire/pml"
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
	// Programs free memory before they free a window over it. These release it once that is gone.
	releases []func() error
}

// releaseUnused runs those that it can, and keeps the rest. The caller holds the lock.
func releaseUnused(more ...func() error) {
	mappable.releases = slices.DeleteFunc(append(mappable.releases, more...), func(release func() error) bool {
		return !errors.Is(release(), pml.ErrInvalid)
	})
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
	mappable.all = slices.Delete(mappable.all, i, i+1)
	releaseUnused(func() error {
		if err := engine.Forget(btl.Segment(s)); err != nil {
			return err
		}
		return segment.Release(s)
	})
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
