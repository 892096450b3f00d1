//go:build ucx && cgo && linux

// Package ucp binds the part of UCX's UCP interface that the module needs.
//
// Memory that UCX keeps using after a call goes to C as an integer. It is a Buffer,
// which C owns, or else the caller keeps it alive and pinned until the Done event.
package ucp

/*
#cgo noescape rw_map
#cgo noescape rw_transfer
#cgo nocallback rw_map
#cgo nocallback rw_transfer
#include <stdlib.h>
#include "shim.h"
*/
import "C"

import (
	"encoding/binary"
	"errors"
	"slices"
	"unsafe"

	"github.com/rankwire/rankwire/internal/mem/bulk"
)

// Worker is a UCP context with its one worker. It takes one call at a time, but
// for Map and Unmap, which may run beside any call except Close.
type Worker struct {
	c       *C.rw_worker
	batch   []byte // the events that Next has yet to return
	buffers []*Buffer
	spare   []*Buffer
}

// Endpoint is a connection to another worker.
type Endpoint uintptr

// All makes Flush cover every endpoint, also those that UCX has made to answer a dial.
const All Endpoint = 0

// Region is a registration. Zero is none.
type Region uintptr

// BufferSize leaves room for UCX's headers in the 8 KiB segments of its transports.
const BufferSize = 8<<10 - 64

// Buffer holds a message to send.
type Buffer [BufferSize]byte

// Kind tells events apart.
type Kind int32

// The kinds of event.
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

func (w *Worker) handle() C.uintptr_t { return C.uintptr_t(uintptr(unsafe.Pointer(w.c))) }

func (w *Worker) check(status C.int) error {
	if status >= 0 {
		return nil
	}
	return w.failure(status)
}

func (w *Worker) failure(status C.int) error {
	return errors.New(C.GoString(C.rw_status_text(w.c, status)))
}

func chars(b []byte) *C.char { return (*C.char)(unsafe.Pointer(unsafe.SliceData(b))) }

// Close releases the worker, its endpoints and its buffers. Regions must be unmapped first.
func (w *Worker) Close() {
	C.rw_close(w.c)
	for _, b := range w.buffers {
		C.free(unsafe.Pointer(b))
	}
	*w = Worker{}
}

// Address is what Connect needs to reach this worker.
func (w *Worker) Address() []byte {
	var size C.size_t
	address := C.rw_address(w.c, &size)
	return C.GoBytes(address, C.int(size))
}

// EventFD becomes readable, after Arm, when Poll has work.
func (w *Worker) EventFD() int { return int(C.rw_event_fd(w.c)) }

// Arm reports false if Poll has work already.
func (w *Worker) Arm() bool { return C.rw_arm(w.c) != 0 }

// Poll gives UCX up to so many turns to find work, and reports whether it did. Next then returns the events.
func (w *Worker) Poll(turns int) bool {
	batch := C.rw_poll(w.handle(), C.int(turns))
	w.batch = unsafe.Slice((*byte)(unsafe.Pointer(batch.events)), batch.size)
	return batch.progressed != 0
}

// Settle lets UCX take in all that has arrived. The events wait for the next Poll.
func (w *Worker) Settle() { C.rw_settle(w.c) }

// Next fills e with the next event of the latest Poll, if there is one.
func (w *Worker) Next(e *Event) bool {
	if len(w.batch) == 0 {
		return false
	}
	c, rest := (*C.rw_event)(unsafe.Pointer(&w.batch[0])), w.batch[C.sizeof_rw_event:]
	e.Kind, e.ID, e.Err, e.Data = Kind(c.kind), uint64(c.id), w.check(c.status), rest[:c.copied]
	if e.Kind == RTS {
		e.c = c
	} else if c.lent != nil {
		e.Data = unsafe.Slice((*byte)(c.lent), c.length)
	}
	w.batch = rest[(c.copied+7)&^7:]
	return true
}

// Connect starts to connect. UCX trusts the address to be one that Address returned.
func (w *Worker) Connect(address []byte) (Endpoint, error) {
	result := C.rw_connect(w.c, chars(address))
	return Endpoint(result.handle), w.check(result.status)
}

// Buffer returns a buffer, which is the caller's until Release.
func (w *Worker) Buffer() *Buffer {
	if n := len(w.spare) - 1; n >= 0 {
		b := w.spare[n]
		w.spare = w.spare[:n]
		return b
	}
	b := (*Buffer)(C.malloc(BufferSize))
	w.buffers = append(w.buffers, b)
	return b
}

// Release takes a buffer back.
func (w *Worker) Release(b *Buffer) { w.spare = append(w.spare, b) }

// Send sends the first n bytes of b. If that is pending, UCX has b until a Done with id.
func (w *Worker) Send(ep Endpoint, b *Buffer, n int, id uint64) (pending bool, err error) {
	status := C.rw_send(w.handle(), C.uintptr_t(ep), C.uintptr_t(bulk.Address(b[:])), C.size_t(n), C.uint64_t(id))
	return status > 0, w.check(status)
}

// Direction says which way Transfer moves bytes.
type Direction int

// The directions.
const (
	Get Direction = iota
	Put
)

// Transfer moves bytes between local, which may lie in a region, and the peer's
// memory at remote. It ends in a Done with id. A Put has then only left local.
func (w *Worker) Transfer(ep Endpoint, way Direction, local []byte, in Region, remote uint64, key []byte, id uint64) {
	C.rw_transfer(w.c, C.uintptr_t(ep), C.int(way), C.uintptr_t(bulk.Address(local)), C.size_t(len(local)),
		C.uintptr_t(in), C.uint64_t(remote), chars(key), C.uint64_t(id))
}

// EmulatesLocalRDMA reports whether Transfer copies twice within a host, where SendRTS and Fetch copy once.
func (w *Worker) EmulatesLocalRDMA() bool { return C.rw_minor(w.c) < 16 }

// SendRTS lets the peer Fetch size bytes at an address, under a name. UCX has scratch until a Done with id.
func (w *Worker) SendRTS(ep Endpoint, scratch *Buffer, name, address, size, id uint64) {
	binary.NativeEndian.PutUint64(scratch[:], name)
	C.rw_send_rts(w.c, C.uintptr_t(ep), C.uintptr_t(bulk.Address(scratch[:])), C.uintptr_t(address), C.size_t(size), C.uint64_t(id))
}

// Fetch reports whether an RTS is as long as local. It then fills that, and ends in a Done with its ID.
func (w *Worker) Fetch(rts *Event, local []byte) bool {
	if int(rts.c.length) != len(local) {
		return false
	}
	C.rw_fetch(w.c, rts.c, C.uintptr_t(bulk.Address(local)))
	return true
}

// Flush ends in a Done with id, once all earlier operations have reached the peer.
// It reports whether they had already.
func (w *Worker) Flush(ep Endpoint, id uint64) bool {
	return C.rw_flush(w.c, C.uintptr_t(ep), C.uint64_t(id)) != 0
}

// Disconnect cancels the endpoint's operations, releases it, and ends in a Done with id.
func (w *Worker) Disconnect(ep Endpoint, id uint64) {
	C.rw_disconnect(w.c, C.uintptr_t(ep), C.uint64_t(id))
}

// Map registers data, and appends its key, of at most room bytes, to key.
func (w *Worker) Map(data, key []byte, room int) (Region, []byte, error) {
	key = slices.Grow(key, room)
	result := C.rw_map(w.c, C.uintptr_t(bulk.Address(data)), C.size_t(len(data)), chars(key[len(key):]), C.size_t(room))
	if err := w.check(result.status); err != nil {
		return 0, key, err
	}
	return Region(result.handle), key[:len(key)+int(result.key_size)], nil
}

// Unmap ends a registration.
func (w *Worker) Unmap(r Region) { C.rw_unmap(w.c, C.uintptr_t(r)) }
