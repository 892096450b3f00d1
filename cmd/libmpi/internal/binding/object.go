package binding

import (
	"sync"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
)

// object is what communicators, datatypes, windows and files have in common.
type object struct {
	handle abi.Handle
	hints  info

	mu         sync.Mutex
	name       string
	attributes []attribute // oldest first
	handler    *errhandler
}

func (o *object) kind() abi.Handle { return o.handle & abi.KindMask }

func (o *object) setName(name string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.name = name
}

func (o *object) getName(name address) int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return putString(name, o.name, abi.MaxObjectName)
}

func mpiCommSetName(c *communicator, name string) { c.setName(name) }
func mpiTypeSetName(t *datatype, name string)     { t.setName(name) }
func mpiWinSetName(w *window, name string)        { w.setName(name) }

func mpiCommGetName(c *communicator, name address) (length int) { return c.getName(name) }
func mpiTypeGetName(t *datatype, name address) (length int)     { return t.getName(name) }
func mpiWinGetName(w *window, name address) (length int)        { return w.getName(name) }

func mpiCommSetInfo(c *communicator, i *info) { c.hints.update(i) }
func mpiWinSetInfo(w *window, i *info)        { w.hints.update(i) }
func mpiFileSetInfo(f *file, i *info)         { f.hints.update(i) }

func mpiCommGetInfo(c *communicator) abi.Handle { return mpiInfoDup(&c.hints) }
func mpiWinGetInfo(w *window) abi.Handle        { return mpiInfoDup(&w.hints) }
func mpiFileGetInfo(f *file) abi.Handle         { return mpiInfoDup(&f.hints) }
