package binding

import (
	"slices"
	"sync"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/pml"
)

// The attached buffer only sets a limit. The copies are on the heap, where they cannot fragment it.
var attached struct {
	sync.Mutex
	at         address
	size, used int
	sends      []bufferedSend
}

type bufferedSend struct {
	handle pml.Handle
	size   int
}

func mpiBufferAttach(at address, size count) {
	attached.Lock()
	defer attached.Unlock()
	if attached.size > 0 || attached.at == abi.BufferAutomatic {
		refuse(abi.ErrBuffer, "one is attached already")
	}
	if at == abi.BufferAutomatic {
		size = 0
	}
	attached.at, attached.size = at, nonNegative(size, "the size")
}

func mpiBufferDetach() (at address, size count) {
	attached.Lock()
	defer attached.Unlock()
	if attached.at == abi.BufferAutomatic {
		attached.size = 0
	}
	sends := attached.sends
	at, size, attached.at, attached.size, attached.used, attached.sends = attached.at, attached.size, 0, 0, 0, nil
	for _, send := range sends {
		must(engine.Wait(forever, send.handle))
	}
	return at, size
}

// reclaim forgets the sends that have ended.
func reclaim() {
	var failed error
	attached.sends = slices.DeleteFunc(attached.sends, func(send bufferedSend) bool {
		_, done, err := engine.Test(forever, send.handle)
		if done {
			attached.used -= send.size
		}
		if err != nil {
			failed = err
		}
		return done
	})
	check(failed)
}

func mpiBsend(b buffer, to, tag int, c *communicator) {
	if c.target(to) == pml.ProcNull {
		return
	}
	attached.Lock()
	defer attached.Unlock()
	size := b.size() + abi.BsendOverhead
	if attached.used+size > attached.size {
		if reclaim(); attached.at == abi.BufferAutomatic {
			attached.size = 2 * (attached.used + size) // only when to reclaim next
		}
	}
	if attached.used+size > attached.size {
		refuse(abi.ErrBuffer, "the message needs %d bytes, and %d of the attached %d are free", size, attached.size-attached.used, attached.size)
	}
	attached.sends = append(attached.sends, bufferedSend{c.core.PML.Isend(b.copyOfMessage(), c.target(to), sendTag(tag), false), size})
	attached.used += size
}

func mpiIbsend(b buffer, to, tag int, c *communicator) abi.Handle {
	mpiBsend(b, to, tag, c)
	return c.endedRequest(emptyStatus)
}

func mpiBsendInit(b buffer, to, tag int, c *communicator) abi.Handle {
	return c.persistentSend(to, tag, func() pml.Handle {
		mpiBsend(b, to, tag, c)
		return 0
	})
}
