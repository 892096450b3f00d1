package binding

import (
	"fmt"
	"os"
	"runtime"
	"sync"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
)

type errhandler struct {
	function address    // 0 if it is predefined
	kind     abi.Handle // of the objects that it is for
	mu       sync.Mutex
	handle   abi.Handle
	holds    int // how often the program has been given the handle, and has not freed it
}

var (
	errhandlers  = table[errhandler]{null: abi.ErrhandlerNull, class: abi.ErrArg}
	errorsFatal  = defineErrhandler(abi.ErrorsAreFatal)
	errorsReturn = defineErrhandler(abi.ErrorsReturn)
	_            = defineErrhandler(abi.ErrorsAbort)
	// noFile has the handler of MPI_FILE_NULL.
	noFile = object{handle: abi.FileNull, handler: errorsReturn}
)

func defineErrhandler(h abi.Handle) *errhandler {
	e := &errhandler{handle: h}
	errhandlers.define(h, e)
	return e
}

func (e *errhandler) hold() abi.Handle {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.holds++; e.holds == 1 && e.function != 0 {
		e.handle = errhandlers.add(e)
	}
	return e.handle
}

func mpiErrhandlerFree(h *abi.Handle) {
	e := errhandlers.get(*h)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.holds--; e.holds == 0 {
		errhandlers.remove(h)
	}
	*h = abi.ErrhandlerNull
}

func newErrhandler(kind abi.Handle, function address) abi.Handle {
	if function == 0 {
		refuse(abi.ErrArg, "the function is null")
	}
	return (&errhandler{function: function, kind: kind}).hold()
}

// findOwner returns nil for a bad handle.
func findOwner(kind, h abi.Handle) *object {
	if c := comms.find(h); c != nil && kind == abi.CommNull {
		return &c.object
	}
	if w := windows.find(h); w != nil && kind == abi.WinNull {
		return &w.object
	}
	if f := files.find(h); f != nil && kind == abi.FileNull {
		return &f.object
	}
	return nil
}

func (o *object) errhandler() *errhandler {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.handler
}

func (o *object) setErrhandler(e *errhandler) {
	if e.function != 0 && e.kind != o.kind() {
		refuse(abi.ErrArg, "the handler was made for another kind of object")
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.handler = e
}

// callHandler takes a nil object for the world.
func (o *object) callHandler(code int32) {
	if o == nil && phase.Load() == running {
		o = &world.object
	}
	e := errorsFatal
	if o != nil {
		e = o.errhandler()
	}
	switch {
	case e.function != 0:
		var pins runtime.Pinner
		defer pins.Unpin()
		handle := uintptr(o.handle) // a word serves for an MPI_File too
		if o == &noFile {
			handle = 0
		}
		host.Invoke(e.function, [6]uintptr{pinned(&pins, &handle), pinned(&pins, new(code))})
	case e != errorsReturn:
		_, text := describe(int(code))
		if phase.Load() == running {
			text = fmt.Sprintf("rank %d: %s", world.rank, text)
		}
		host.Flush()
		fmt.Fprintln(os.Stderr, text)
		abort(1)
	}
}

func ownerOfFile(h abi.Handle) *object {
	if h == 0 {
		return &noFile
	}
	return &files.get(h).object
}

//mpi:also Errhandler_create
func mpiCommCreateErrhandler(f address) abi.Handle { return newErrhandler(abi.CommNull, f) }
func mpiWinCreateErrhandler(f address) abi.Handle  { return newErrhandler(abi.WinNull, f) }
func mpiFileCreateErrhandler(f address) abi.Handle { return newErrhandler(abi.FileNull, f) }

//mpi:also Errhandler_set
func mpiCommSetErrhandler(c *communicator, e *errhandler) { c.setErrhandler(e) }
func mpiWinSetErrhandler(w *window, e *errhandler)        { w.setErrhandler(e) }
func mpiFileSetErrhandler(h abi.Handle, e *errhandler)    { ownerOfFile(h).setErrhandler(e) }

//mpi:also Errhandler_get
func mpiCommGetErrhandler(c *communicator) abi.Handle { return c.errhandler().hold() }
func mpiWinGetErrhandler(w *window) abi.Handle        { return w.errhandler().hold() }
func mpiFileGetErrhandler(h abi.Handle) abi.Handle    { return ownerOfFile(h).errhandler().hold() }

func mpiCommCallErrhandler(c *communicator, code int) { c.callHandler(int32(code)) }
func mpiWinCallErrhandler(w *window, code int)        { w.callHandler(int32(code)) }
func mpiFileCallErrhandler(h abi.Handle, code int)    { ownerOfFile(h).callHandler(int32(code)) }
