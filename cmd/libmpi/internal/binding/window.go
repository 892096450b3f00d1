package binding

import (
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/cmd/libmpi/internal/typemap"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/rma"
	"github.com/rankwire/rankwire/pml"
)

// window is one of the core's, of bytes. All of a shared one is in rank 0's part, and a
// dynamic one's part is the whole address space.
type window struct {
	core  *rma.Window
	comm  *comm.Comm // a duplicate, for the messages of active synchronisation
	parts []part
	epochs

	// The program reads these through attributes, so the window is pinned.
	base                address
	size                int
	unit, flavor, model int32
	pins                runtime.Pinner

	attaching sync.RWMutex
	attached  []typemap.Range // in ascending order
	object
}

// part is what a rank has in a window. Its displacement 0 is at start in the core's part of holder.
type part struct{ size, unit, holder, start int }

var windows = table[window]{null: abi.WinNull, class: abi.ErrWin}

// windowHints are promises of the program's, which change nothing here.
var windowHints = []entry{
	{"no_locks", "false"}, {"accumulate_ordering", "rar,raw,war,waw"}, {"accumulate_ops", "same_op_no_op"},
	{"same_size", "false"}, {"same_disp_unit", "false"}, {"alloc_shared_noncontig", "false"},
}

func newWindow(c *communicator, flavor int32, base address, size, unit int, hints *info) *window {
	if size < 0 {
		refuse(abi.ErrSize, "it is %d", size)
	}
	if unit < 1 {
		refuse(abi.ErrDisp, "the unit is %d, and must be at least 1", unit)
	}
	w := &window{comm: must(c.mustBeIntra().core.Dup(forever)), base: base, size: size, unit: int32(unit), flavor: flavor, model: abi.WinUnified}
	w.handler, w.hints.entries, w.locks = errorsFatal, slices.Clone(windowHints), make([]lockState, c.size)
	w.hints.update(hints)
	total := 0
	for p := range slices.Chunk(comm.ReadCounts(must(w.comm.Allgather(forever, "Window", comm.AppendCounts(nil, size, unit)))), 2) {
		own := part{size: p[0], unit: p[1], holder: len(w.parts)}
		if flavor == abi.FlavorShared {
			own.holder, own.start = 0, total
		}
		w.parts, total = append(w.parts, own), total+own.size
	}
	w.core = must(rma.NewMixed(w.comm, "Window", w.memory(total)))
	w.pins.Pin(w)
	w.handle = windows.add(w)
	return w
}

func (w *window) memory(total int) *rma.Mixed {
	m := &rma.Mixed{Kernel: windowKernel}
	switch w.flavor {
	case abi.FlavorCreate:
		m.Memory = bytesAt(w.base, w.size)
		m.In = allocationOf(m.Memory)
	case abi.FlavorAllocate:
		m.Size = w.size
	case abi.FlavorShared:
		m.Size = total * flag(w.comm.Rank == 0)
	case abi.FlavorDynamic:
		m.Memory, m.Attached = bytesAt(firstAddress, 1<<48-firstAddress), w.isAttached
		for i := range w.parts {
			w.parts[i].size, w.parts[i].start = 1<<48, -firstAddress
		}
	}
	return m
}

func mpiWinCreate(base address, size aint, unit count, hints *info, c *communicator) abi.Handle {
	return newWindow(c, abi.FlavorCreate, base, size, unit, hints).handle
}

func mpiWinCreateDynamic(hints *info, c *communicator) abi.Handle {
	return newWindow(c, abi.FlavorDynamic, 0, 0, 1, hints).handle
}

func mpiWinAllocate(size aint, unit count, hints *info, c *communicator) (address, abi.Handle) {
	w := newWindow(c, abi.FlavorAllocate, 0, size, unit, hints)
	w.base = startOf(w.core.Local())
	return w.base, w.handle
}

func mpiWinAllocateShared(size aint, unit count, hints *info, c *communicator) (address, abi.Handle) {
	hosts := c.core.Group.Hosts
	if c.size > 1 && (!c.core.World.SharesMemory() || slices.Min(hosts) != slices.Max(hosts)) {
		refuse(abi.ErrRMAShared, "the ranks must be on one host, and use shm")
	}
	w := newWindow(c, abi.FlavorShared, 0, size, unit, hints)
	_, _, w.base = mpiWinSharedQuery(w, c.rank)
	return w.base, w.handle
}

func mpiWinSharedQuery(w *window, rank int) (size aint, unit count, base address) {
	if rank == abi.ProcNull {
		rank = max(slices.IndexFunc(w.parts, func(p part) bool { return p.size > 0 }), 0)
	}
	p := w.part(rank)
	switch memory := w.core.Shared(p.holder); {
	case w.flavor == abi.FlavorDynamic:
		refuse(abi.ErrRMAFlavor, "it is dynamic")
	case p.size == 0 && slices.Contains(w.hints.all(), entry{"alloc_shared_noncontig", "true"}):
	case memory != nil:
		return p.size, p.unit, startOf(memory) + address(p.start)
	case w.flavor == abi.FlavorShared && p.size > 0:
		refuse(abi.ErrRMAShared, "this rank could not map that of rank 0")
	}
	return 0, p.unit, 0
}

func (w *window) part(rank int) *part {
	if uint(rank) >= uint(len(w.parts)) {
		refuse(abi.ErrRank, "it is %d, and must be from 0 to %d", rank, len(w.parts)-1)
	}
	return &w.parts[rank]
}

func mpiWinFree(h *abi.Handle) {
	w := windows.get(*h)
	w.deleteAttributes()
	err := w.core.Close(forever)
	windows.remove(h)
	w.pins.Unpin()
	mappable.Lock()
	defer mappable.Unlock()
	if errors.Is(err, pml.ErrInvalid) && !errors.Is(err, pml.ErrDisagree) {
		mappable.releases, err = append(mappable.releases, w.core.Release), nil
	}
	releaseUnused()
	check(errors.Join(err, w.comm.Close()))
}

func mpiWinGetGroup(w *window) abi.Handle { return group(w.comm.Group.Members).register() }

// after returns the index of the first attached range that starts after an address.
func (w *window) after(at int) int {
	i, _ := slices.BinarySearchFunc(w.attached, at+1, func(r typemap.Range, at int) int { return r.Lower - at })
	return i
}

// isAttached takes an offset in the core's part. The bytes may lie in ranges that adjoin.
func (w *window) isAttached(at, size int) bool {
	w.attaching.RLock()
	defer w.attaching.RUnlock()
	at += firstAddress
	end := at + size
	for i := max(w.after(at)-1, 0); i < len(w.attached) && w.attached[i].Lower <= at && at < end; i++ {
		at = max(at, w.attached[i].Upper)
	}
	return at >= end
}

func mpiWinAttach(w *window, base address, size aint) {
	if w.flavor != abi.FlavorDynamic {
		refuse(abi.ErrRMAFlavor, "it must be dynamic")
	}
	w.attaching.Lock()
	defer w.attaching.Unlock()
	r := typemap.Range{Lower: int(base), Upper: int(base) + nonNegative(size, "the size")}
	i := w.after(r.Lower)
	if i > 0 && w.attached[i-1].Upper > r.Lower || i < len(w.attached) && w.attached[i].Lower < r.Upper {
		refuse(abi.ErrRMAAttach, "the memory overlaps some that is attached")
	}
	w.attached = slices.Insert(w.attached, i, r)
}

func mpiWinDetach(w *window, base address) {
	w.attaching.Lock()
	defer w.attaching.Unlock()
	i := w.after(int(base)) - 1
	if i < 0 || w.attached[i].Lower != int(base) {
		refuse(abi.ErrBase, "no attached memory starts there")
	}
	w.attached = slices.Delete(w.attached, i, i+1)
}
