package binding

import (
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
)

// keyval lasts until the program has freed it, and no attribute has it.
type keyval struct {
	handle, kind        abi.Handle
	copy, delete, state address
	holds               atomic.Int32
	freed               atomic.Bool
}

type attribute struct {
	*keyval
	value address
}

var keyvals = table[keyval]{null: abi.KeyvalInvalid, class: abi.ErrKeyval}

func newKeyval(kind abi.Handle, onCopy, onDelete, state address) abi.Handle {
	k := &keyval{kind: kind, copy: onCopy, delete: onDelete, state: state}
	k.holds.Store(1)
	k.handle = keyvals.add(k)
	return k.handle
}

func (k *keyval) release() {
	if k.holds.Add(-1) == 0 {
		keyvals.remove(new(k.handle))
	}
}

//mpi:also Type_free_keyval Win_free_keyval Keyval_free
func mpiCommFreeKeyval(h *abi.Handle) {
	if k := keyvals.get(*h); !k.freed.Swap(true) {
		k.release()
	}
	*h = abi.KeyvalInvalid
}

func (o *object) keyval(h abi.Handle) *keyval {
	k := keyvals.get(h)
	if k.kind != o.kind() {
		refuse(abi.ErrKeyval, "it was made for another kind of object")
	}
	return k
}

func (o *object) indexOf(k *keyval) int {
	return slices.IndexFunc(o.attributes, func(a attribute) bool { return a.keyval == k })
}

func (o *object) attribute(k *keyval) (value address, found bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if i := o.indexOf(k); i >= 0 {
		return o.attributes[i].value, true
	}
	return 0, false
}

func (o *object) allAttributes() []attribute {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.attributes)
}

func (o *object) getAttribute(h abi.Handle, value *address) bool {
	v, found := o.attribute(o.keyval(h))
	if found {
		*value = v
	}
	return found
}

func (o *object) setAttribute(k *keyval, value address) {
	k.holds.Add(1)
	defer k.release()
	o.deleteAttribute(k)
	o.mu.Lock()
	defer o.mu.Unlock()
	k.holds.Add(1)
	o.attributes = append(o.attributes, attribute{k, value})
}

// deleteAttribute keeps one whose callback fails.
func (o *object) deleteAttribute(k *keyval) {
	if value, found := o.attribute(k); found && k.delete != 0 {
		checkCode(host.Invoke(k.delete, [6]uintptr{uintptr(o.handle), uintptr(k.handle), value, k.state}))
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if i := o.indexOf(k); i >= 0 {
		o.attributes = slices.Delete(o.attributes, i, i+1)
		k.release()
	}
}

// deleteAttributes starts with the newest. A callback may set others.
func (o *object) deleteAttributes() {
	for all := o.allAttributes(); len(all) > 0; all = o.allAttributes() {
		o.deleteAttribute(all[len(all)-1].keyval)
	}
}

// copyAttributes returns the code of a callback that has failed, or 0.
func (o *object) copyAttributes(to *object) int32 {
	var pins runtime.Pinner
	defer pins.Unpin()
	for _, a := range o.allAttributes() {
		if a.copy == 0 {
			continue
		}
		value, keep := new(address), new(int32)
		if code := host.Invoke(a.copy, [6]uintptr{uintptr(o.handle), uintptr(a.handle), a.state, a.value, pinned(&pins, value), pinned(&pins, keep)}); code != 0 {
			return code
		}
		if *keep != 0 {
			to.setAttribute(a.keyval, *value)
		}
	}
	return 0
}

//mpi:also Keyval_create
func mpiCommCreateKeyval(onCopy, onDelete address, key *abi.Handle, state address) {
	*key = newKeyval(abi.CommNull, onCopy, onDelete, state)
}

func mpiTypeCreateKeyval(onCopy, onDelete address, key *abi.Handle, state address) {
	*key = newKeyval(abi.DatatypeNull, onCopy, onDelete, state)
}

func mpiWinCreateKeyval(onCopy, onDelete address, key *abi.Handle, state address) {
	*key = newKeyval(abi.WinNull, onCopy, onDelete, state)
}

//mpi:also Attr_put
func mpiCommSetAttr(c *communicator, key abi.Handle, v address) { c.setAttribute(c.keyval(key), v) }
func mpiTypeSetAttr(t *datatype, key abi.Handle, v address)     { t.setAttribute(t.keyval(key), v) }
func mpiWinSetAttr(w *window, key abi.Handle, v address)        { w.setAttribute(w.keyval(key), v) }

//mpi:also Attr_delete
func mpiCommDeleteAttr(c *communicator, key abi.Handle) { c.deleteAttribute(c.keyval(key)) }
func mpiTypeDeleteAttr(t *datatype, key abi.Handle)     { t.deleteAttribute(t.keyval(key)) }
func mpiWinDeleteAttr(w *window, key abi.Handle)        { w.deleteAttribute(w.keyval(key)) }

func mpiTypeGetAttr(t *datatype, key abi.Handle, value *address) bool {
	return t.getAttribute(key, value)
}

//mpi:also Attr_get
func mpiCommGetAttr(c *communicator, key abi.Handle, value *address) bool {
	number, predefined := environment[key]
	if number != nil {
		*value = addressOf(number)
	}
	return number != nil || !predefined && c.getAttribute(key, value)
}

func mpiWinGetAttr(w *window, key abi.Handle, value *address) bool {
	switch key {
	case abi.WinBase:
		*value = w.base
	case abi.WinSize:
		*value = addressOf(&w.size)
	case abi.WinDispUnit:
		*value = addressOf(&w.unit)
	case abi.WinCreateFlavor:
		*value = addressOf(&w.flavor)
	case abi.WinModel:
		*value = addressOf(&w.model)
	default:
		return w.getAttribute(key, value)
	}
	return true
}
