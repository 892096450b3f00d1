package binding

import (
	"slices"
	"sync"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
)

// info keeps its keys in the order of their setting. As an argument it is nil for MPI_INFO_NULL.
type info struct {
	mu      sync.Mutex
	entries []entry
}

type entry struct{ key, value string }

var infos = table[info]{null: abi.InfoNull, class: abi.ErrInfo}

func infoOf(h abi.Handle) *info {
	if h == abi.InfoNull {
		return nil
	}
	return infos.get(h)
}

func (i *info) lock() (unlock func()) {
	if i == nil {
		infos.refuse(abi.InfoNull)
	}
	i.mu.Lock()
	return i.mu.Unlock
}

func (i *info) indexOf(key string) int {
	if key == "" || len(key) > abi.MaxInfoKey {
		refuse(abi.ErrInfoKey, "it has %d characters, and must have 1 to %d", len(key), abi.MaxInfoKey)
	}
	return slices.IndexFunc(i.entries, func(e entry) bool { return e.key == key })
}

func (i *info) get(key string) (value string, found bool) {
	defer i.lock()()
	if at := i.indexOf(key); at >= 0 {
		return i.entries[at].value, true
	}
	return "", false
}

func (i *info) all() []entry {
	if i == nil {
		return nil
	}
	defer i.lock()()
	return slices.Clone(i.entries)
}

// update takes the values of the keys that i has. So an object's hints are only those that it knows.
func (i *info) update(from *info) {
	for _, e := range from.all() {
		if _, known := i.get(e.key); known {
			mpiInfoSet(i, e.key, e.value)
		}
	}
}

//mpi:anytime
func mpiInfoCreate() abi.Handle { return infos.add(new(info)) }

//mpi:anytime
func mpiInfoDup(i *info) abi.Handle {
	defer i.lock()()
	return infos.add(&info{entries: slices.Clone(i.entries)})
}

//mpi:anytime
func mpiInfoFree(h *abi.Handle) { infos.remove(h) }

//mpi:anytime
func mpiInfoSet(i *info, key, value string) {
	defer i.lock()()
	switch at := i.indexOf(key); {
	case len(value) > abi.MaxInfoValue:
		refuse(abi.ErrInfoValue, "it has %d characters, and may have %d", len(value), abi.MaxInfoValue)
	case at >= 0:
		i.entries[at].value = value
	default:
		i.entries = append(i.entries, entry{key, value})
	}
}

//mpi:anytime
func mpiInfoDelete(i *info, key string) {
	defer i.lock()()
	at := i.indexOf(key)
	if at < 0 {
		refuse(abi.ErrInfoNoKey, "%q", key)
	}
	i.entries = slices.Delete(i.entries, at, at+1)
}

//mpi:anytime
func mpiInfoGet(i *info, key string, room int, value address) bool {
	v, found := i.get(key)
	if found {
		putString(value, v, nonNegative(room, "the length")+1)
	}
	return found
}

//mpi:anytime
func mpiInfoGetString(i *info, key string, room *int32, value address) bool {
	v, found := i.get(key)
	if found && *room > 0 {
		putString(value, v, int(*room))
	}
	if found {
		*room = int32(len(v) + 1)
	}
	return found
}

//mpi:anytime
func mpiInfoGetValuelen(i *info, key string, length *int32) bool {
	v, found := i.get(key)
	if found {
		*length = int32(len(v))
	}
	return found
}

//mpi:anytime
func mpiInfoGetNkeys(i *info) int {
	defer i.lock()()
	return len(i.entries)
}

//mpi:anytime
func mpiInfoGetNthkey(i *info, n int, key address) {
	defer i.lock()()
	if uint(n) >= uint(len(i.entries)) {
		refuse(abi.ErrArg, "key %d is asked for, of %d", n, len(i.entries))
	}
	putString(key, i.entries[n].key, abi.MaxInfoKey+1)
}
