//go:build ucx && cgo && linux && !portable

package ucp

// #include <stdlib.h>
// #include <ucp/api/ucp.h>
// #include "shim.h"
import "C"

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"unsafe"
)

// Scope is a UCP context, with its share of the transports.
//
// All who send to a worker in shared memory write to one queue, and one that dies in
// mid-write blocks it for good. So the worker that peers share has no such queue.
type Scope int

// The scopes.
const (
	Network Scope = C.RW_NETWORK // has one worker, for all peers
	Host    Scope = C.RW_HOST    // has shared memory, and a worker for each peer
	Scopes        = C.RW_SCOPES
)

// Worker is one end of connections.
type Worker struct {
	Scope Scope
	l     *Library
	c     *C.rw_worker
}

// takeText frees the text.
func takeText(text *C.char) string {
	defer C.free(unsafe.Pointer(text))
	return C.GoString(text)
}

// allowed returns UCX_TLS, which a file may have set.
func (l *Library) allowed() string {
	for line := range strings.Lines(takeText(C.rw_settings(l.c))) {
		if list, ok := strings.CutPrefix(line, "UCX_TLS="); ok {
			return strings.TrimSpace(list)
		}
	}
	return "all"
}

func (l *Library) start() (err error) {
	network, host := splitTransports(l.allowed())
	if slices.Contains([]string{"n", "no", "off", "0"}, strings.ToLower(os.Getenv("UCX_MM_ERROR_HANDLING"))) {
		host = nil // endpoints that report failures cannot use it
	}
	if len(host) > 0 {
		if err := l.granted("context", l.startContext(Host, host), C.UCS_THREAD_MODE_MULTI); err != nil {
			return err
		}
		l.queue = host[0]
	}
	if len(network) > 0 || len(host) == 0 {
		grant := l.startContext(Network, network)
		if grant.status != C.UCS_ERR_NO_DEVICE || len(host) == 0 {
			if err = l.granted("context", grant, C.UCS_THREAD_MODE_MULTI); err == nil {
				l.shared, err = l.newWorker(Network)
			}
			return err
		}
	}
	// There is no other way to any peer, so a fault should show now.
	trial, err := l.NewHostWorker()
	if err == nil {
		trial.Close()
	}
	return err
}

func (l *Library) startContext(s Scope, transports []string) C.rw_grant {
	list := C.CString(cmp.Or(strings.Join(transports, ","), "self"))
	defer C.free(unsafe.Pointer(list))
	return C.rw_start(l.c, C.int(s), list)
}

func (l *Library) granted(what string, grant C.rw_grant, needs C.int) error {
	if err := l.check(grant.status); err != nil {
		return fmt.Errorf("%w (check UCX_TLS, UCX_NET_DEVICES, ulimit -l and -n, and the room in /dev/shm)", err)
	}
	if grant.thread_mode < needs {
		modes := []string{C.UCS_THREAD_MODE_SINGLE: "single", C.UCS_THREAD_MODE_SERIALIZED: "serialized", C.UCS_THREAD_MODE_MULTI: "multi"}
		return fmt.Errorf("a %s has the thread mode %s, and needs %s: use a UCX that was configured with --enable-mt",
			what, modes[grant.thread_mode], modes[needs])
	}
	return nil
}

func (l *Library) newWorker(s Scope) (*Worker, error) {
	grant := C.rw_create_worker(l.c, C.int(s))
	if err := l.granted("worker", grant, C.UCS_THREAD_MODE_SERIALIZED); err != nil {
		if grant.worker != nil {
			C.rw_destroy_worker(grant.worker)
		}
		return nil, err
	}
	return &Worker{Scope: s, l: l, c: grant.worker}, nil
}

// NetworkWorker is nil if UCX_TLS allows only shared memory.
func (l *Library) NetworkWorker() *Worker { return l.shared }

// HostTransport names the shared memory of the scope Host. It is empty if UCX_TLS allows none.
func (l *Library) HostTransport() string { return l.queue }

// NewHostWorker starts a worker for one peer. There must be a HostTransport.
func (l *Library) NewHostWorker() (*Worker, error) { return l.newWorker(Host) }

// Close releases a worker of NewHostWorker, which then touches no buffer again.
func (w *Worker) Close() {
	C.rw_destroy_worker(w.c)
	w.c = nil
}

// Address is what Connect needs to reach this worker. A nil worker has none.
func (w *Worker) Address() []byte {
	if w == nil {
		return nil
	}
	var size C.size_t
	address := C.rw_address(w.c, &size)
	return C.GoBytes(address, C.int(size))
}

// Connect starts to connect. UCX trusts the address to be one that Address returned.
func (w *Worker) Connect(address []byte) (Endpoint, error) {
	result := C.rw_connect(w.c, chars(address))
	return Endpoint(result.handle), w.l.check(result.status)
}

// Flush is Library.Flush for all endpoints, also those that UCX has made to answer
// a dial. It reports whether they had nothing to send.
func (w *Worker) Flush(id uint64) bool { return C.rw_flush_worker(w.c, C.uint64_t(id)) != 0 }

// OverTCP reports whether the endpoint's messages go through a socket. UCX 1.13 tells that only in text.
func (l *Library) OverTCP(ep Endpoint) bool {
	for line := range strings.Lines(takeText(C.rw_describe(l.c, C.uintptr_t(ep)))) {
		if strings.Contains(line, ":tcp/") && slices.Contains(strings.Fields(line), "am") {
			return true
		}
	}
	return false
}
