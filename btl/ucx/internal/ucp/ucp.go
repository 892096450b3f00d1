//go:build ucx && cgo && linux && !portable

// Package ucp binds the part of UCX's UCP interface that the module needs.
//
// Memory that UCX keeps using after a call goes to C as an integer. It is a Buffer,
// which C owns, or else the caller keeps it alive and pinned until the Done event.
package ucp

/*
#cgo noescape rw_unpack_key
#cgo nocallback rw_unpack_key
#include <stdlib.h>
#include "shim.h"
*/
import "C"

import (
	"encoding/binary"
	"errors"
	"unsafe"

	"github.com/rankwire/rankwire/internal/mem/bulk"
)

// Library is UCX as one module uses it: a context for each scope, any number of workers,
// and one queue for the events of all. It and its workers take one call at a time, but
// for Map and Unmap, which may run beside any call except Close.
type Library struct {
	c       *C.rw_library
	epoll   int
	shared  *Worker
	queue   string // the transport of the scope Host, if there is one
	batch   []byte // the events that Next has yet to return
	buffers []*Buffer
	spare   []*Buffer
}

// Endpoint is a connection to another worker. Zero is none.
type Endpoint uintptr

// Region is a registration. Zero is none.
type Region uintptr

// BufferSize leaves room for UCX's headers in the 8 KiB segments of its transports.
const BufferSize = 8<<10 - 64

// Buffer holds a message to send.
type Buffer [BufferSize]byte

// Kind tells events apart.
type Kind int32

// The kinds of event. One of no kind is a message whose worker has been closed.
const (
	Message Kind = C.RW_MESSAGE // Data has arrived
	Done    Kind = C.RW_DONE    // the operation ID has ended
	Broken  Kind = C.RW_BROKEN  // the endpoint ID has failed
	RTS     Kind = C.RW_RTS     // a peer is ready to send the data named ID, for Fetch, until the next Poll
)

// Event is something that happened in Poll. Data is valid until the next Poll.
type Event struct {
	Kind Kind
	ID   uint64
	Data []byte
	Err  error
	c    *C.rw_event
}

func (l *Library) handle() C.uintptr_t { return C.uintptr_t(uintptr(unsafe.Pointer(l.c))) }

func (l *Library) check(status C.int) error {
	if status >= 0 {
		return nil
	}
	return l.failure(status)
}

func (l *Library) failure(status C.int) error {
	return errors.New(C.GoString(C.rw_status_text(l.c, status)))
}

func chars(b []byte) *C.char { return (*C.char)(unsafe.Pointer(unsafe.SliceData(b))) }

// Close releases all workers, endpoints and buffers. Regions must be unmapped first.
func (l *Library) Close() {
	C.rw_close(l.c)
	for _, b := range l.buffers {
		C.free(unsafe.Pointer(b))
	}
	*l = Library{}
}

// EventFD becomes readable, after Arm, when Poll has work.
func (l *Library) EventFD() int { return l.epoll }

// Arm reports false if Poll has work already.
func (l *Library) Arm() bool { return C.rw_arm(l.c) != 0 }

// Poll gives UCX up to so many turns to find work, and reports whether it did. Next then returns the events.
func (l *Library) Poll(turns int) bool {
	batch := C.rw_poll(l.handle(), C.int(turns))
	l.batch = unsafe.Slice((*byte)(unsafe.Pointer(batch.events)), batch.size)
	return batch.progressed != 0
}

// Settle lets UCX take in all that has arrived. The events wait for the next Poll.
func (l *Library) Settle() { C.rw_settle(l.c) }

// Next fills e with the next event of the latest Poll, if there is one.
func (l *Library) Next(e *Event) bool {
	if len(l.batch) == 0 {
		return false
	}
	c, rest := (*C.rw_event)(unsafe.Pointer(&l.batch[0])), l.batch[C.sizeof_rw_event:]
	e.Kind, e.ID, e.Err, e.Data = Kind(c.kind), uint64(c.id), l.check(c.status), rest[:c.copied]
	if e.Kind == RTS {
		e.c = c
	} else if c.lent != nil {
		e.Data = unsafe.Slice((*byte)(c.lent), c.length)
	}
	l.batch = rest[(c.copied+7)&^7:]
	return true
}

// Buffer returns a buffer, which is the caller's until Release.
func (l *Library) Buffer() *Buffer {
	if n := len(l.spare) - 1; n >= 0 {
		b := l.spare[n]
		l.spare = l.spare[:n]
		return b
	}
	b := (*Buffer)(C.malloc(BufferSize))
	l.buffers = append(l.buffers, b)
	return b
}

// Taken counts the buffers that have not been released.
func (l *Library) Taken() int { return len(l.buffers) - len(l.spare) }

// Release takes a buffer back.
func (l *Library) Release(b *Buffer) { l.spare = append(l.spare, b) }

// Send sends the first n bytes of b. If that is pending, UCX has b until a Done with id.
func (l *Library) Send(ep Endpoint, b *Buffer, n int, id uint64) (pending bool, err error) {
	status := C.rw_send(l.handle(), C.uintptr_t(ep), C.uintptr_t(bulk.Address(b[:])), C.size_t(n), C.uint64_t(id))
	return status > 0, l.check(status)
}

// Key opens a peer's region to one endpoint.
type Key uintptr

// UnpackKey makes a Key of what the peer's Map returned. UCX trusts it to be that.
func (l *Library) UnpackKey(ep Endpoint, packed []byte) (Key, error) {
	result := C.rw_unpack_key(l.c, C.uintptr_t(ep), chars(packed))
	return Key(result.handle), l.check(result.status)
}

// DestroyKey must follow the flush of the key's puts, and come before Disconnect.
func (l *Library) DestroyKey(key Key) { C.rw_destroy_key(l.c, C.uintptr_t(key)) }

// Direction says which way Transfer moves bytes.
type Direction int

// The directions.
const (
	Get Direction = iota
	Put
)

// Transfer moves bytes between local, which may lie in a region, and the peer's
// memory at remote. It ends in a Done with id. A Put has then only left local.
func (l *Library) Transfer(ep Endpoint, s Scope, way Direction, local []byte, in Region, remote uint64, key Key, id uint64) {
	C.rw_transfer(l.c, C.uintptr_t(ep), C.int(way), C.uintptr_t(bulk.Address(local)), C.size_t(len(local)),
		C.uintptr_t(in), C.int(s), C.uint64_t(remote), C.uintptr_t(key), C.uint64_t(id))
}

// EmulatesLocalRDMA reports whether Transfer copies twice within a host, where SendRTS and Fetch copy once.
func (l *Library) EmulatesLocalRDMA() bool { return C.rw_minor(l.c) < 16 }

// SendRTS lets the peer Fetch size bytes at an address, under a name. UCX has scratch until a Done with id.
func (l *Library) SendRTS(ep Endpoint, scratch *Buffer, name, address, size, id uint64) {
	binary.NativeEndian.PutUint64(scratch[:], name)
	C.rw_send_rts(l.c, C.uintptr_t(ep), C.uintptr_t(bulk.Address(scratch[:])), C.uintptr_t(address), C.size_t(size), C.uint64_t(id))
}

// Fetch reports whether an RTS is as long as local. It then fills that, and ends in a Done with its ID.
func (l *Library) Fetch(rts *Event, local []byte) bool {
	if int(rts.c.length) != len(local) {
		return false
	}
	C.rw_fetch(l.c, rts.c, C.uintptr_t(bulk.Address(local)))
	return true
}

// Flush ends in a Done with id, once all earlier operations have reached the peer.
func (l *Library) Flush(ep Endpoint, id uint64) { C.rw_flush(l.c, C.uintptr_t(ep), C.uint64_t(id)) }

// Disconnect cancels the endpoint's operations, releases it, and ends in a Done with id.
func (l *Library) Disconnect(ep Endpoint, id uint64) {
	C.rw_disconnect(l.c, C.uintptr_t(ep), C.uint64_t(id))
}

// Map registers data in every scope. The keys are valid until Unmap, and empty for a scope that is not in use.
func (l *Library) Map(data []byte) (_ Region, keys [Scopes][]byte, _ error) {
	mapped := C.rw_map(l.c, C.uintptr_t(bulk.Address(data)), C.size_t(len(data)))
	if err := l.check(mapped.status); err != nil {
		return 0, keys, err
	}
	for s, m := range &mapped.region.in {
		keys[s] = unsafe.Slice((*byte)(m.key), m.key_size)
	}
	return Region(unsafe.Pointer(mapped.region)), keys, nil
}

// Unmap ends a registration.
func (l *Library) Unmap(r Region) { C.rw_unmap(l.c, C.uintptr_t(r)) }
