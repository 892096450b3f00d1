// Package btl is the contract between the message engine (package pml) and the
// modules that move its bytes. A module knows nothing of tags or communicators:
// it connects to named peers, carries frames reliably, and may offer RDMA.
// Package btltest checks a module against this contract.
//
// # Who calls what
//
// The engine makes one call at a time into a module and its endpoints, though
// not always from the same thread. No call blocks, except Module.Close. A module
// calls its Sink and Handlers only from inside Poll and Close. Those callbacks
// may call Dial, Register, Deregister and any method of any Endpoint, but never
// Poll, Arm, Disarm or Module.Close.
//
// # The states of a peer
//
// A peer is known once its address is, and connected once Sink.Connected has
// announced an endpoint for it. Nothing is mapped or dialled for a peer that is
// only known. After Handler.Lost the same name may connect again, as a new
// endpoint that shares nothing with the old one.
package btl

import (
	"errors"
	"fmt"
	"time"
)

// Errors that modules return, possibly wrapped.
var (
	ErrBusy        = errors.New("endpoint is busy")
	ErrTooLarge    = errors.New("over the endpoint's limit")
	ErrBounds      = errors.New("access outside the registered region")
	ErrUnreachable = errors.New("peer is unreachable")
	ErrClosed      = errors.New("endpoint is closed")
)

const (
	// MinPayload is the least Limits.MaxPayload that an endpoint may have.
	MinPayload = 512
	// MaxKey is the longest key that Memory.Register may return.
	MaxKey = 400
)

// Name identifies a rank, to every job that it may come to talk to.
type Name struct {
	Job  uint64
	Rank int32
}

func (n Name) String() string { return fmt.Sprintf("rank %d of job %016x", n.Rank, n.Job) }

// Less orders names, so that two ranks which dial each other can agree on a winner.
func (n Name) Less(o Name) bool { return n.Job < o.Job || n.Job == o.Job && n.Rank < o.Rank }

// Config is what every module is opened with. Its functions never block, and may
// be called from any goroutine.
type Config struct {
	Self Name
	// Secret returns the secret shared with the ranks of a job, or nil for a job
	// that must be refused. Jobs can be added while the module runs.
	Secret func(job uint64) []byte
	// Wake asks for a Poll soon. Spurious calls are harmless.
	Wake func()
}

// Module is one transport of one rank.
type Module interface {
	// Name is the module's name in settings and reports, such as "shm".
	Name() string
	// Address is what a peer needs to dial this rank. It holds no secret.
	Address() []byte
	// Dial starts to connect to a peer. It returns ErrUnreachable if the address
	// shows that this module cannot get there. Otherwise a later Poll calls
	// Sink.Connected once for each path that works (each is a lane), or else
	// Sink.Unreachable once. Ranks that dial each other at the same time get one
	// endpoint a path. Dialling a peer that is connected, or is being dialled,
	// does nothing.
	Dial(peer Name, address []byte) error
	// Poll does a bounded amount of work, sends frames that were held back, and
	// reports whether anything happened. It is called in a tight loop, always
	// with the same sink.
	Poll(sink Sink) bool
	// Arm promises a call of Config.Wake as soon as Poll has work of the given
	// kind, the module's own timers included. It returns false, and promises
	// nothing, if there is such work already. One Wake uses the promise up.
	// A peer's Dial must lead to a Wake whether or not the module is armed.
	Arm(on Alert) bool
	// Disarm withdraws the need for a Wake, so that peers can skip the doorbell.
	Disarm()
	// Close delivers committed frames, waiting a bounded time for that, ends
	// unfinished RDMA operations with ErrClosed, and releases everything.
	Close() error
}

// Alert says which work is worth waking a rank for. A module that cannot tell
// the two apart treats both as OnAny.
type Alert uint8

const (
	// OnUrgent is for a rank that computes. It covers everything except frames
	// committed without Urgent, and those too once they hold up their sender.
	OnUrgent Alert = iota + 1
	// OnAny is for a rank that sleeps until a frame comes.
	OnAny
)

// Sink learns of a module's connections, whichever side dialled.
type Sink interface {
	// Connected announces an endpoint that is ready for use, before any of its
	// frames. The result receives that endpoint's events.
	Connected(peer Name, ep Endpoint) Handler
	// Unreachable ends a Dial that made no endpoint. The error says what was tried.
	Unreachable(peer Name, err error)
}

// Handler receives the events of one endpoint.
type Handler interface {
	// Frame delivers one frame, exactly once. Frames of one endpoint come in the
	// order of their commits. The bytes are borrowed until Frame returns.
	// Enough is a hint: the engine has what it was polling for, and would rather
	// have further frames in a later Poll.
	Frame(frame []byte) (enough bool)
	// Done ends an RDMA operation. Every accepted operation ends exactly once,
	// after which the module no longer touches its buffer.
	Done(op Op, err error)
	// Writable follows an ErrBusy, once it is worth trying again.
	Writable()
	// Lost is the endpoint's last event: the peer died or closed it, or the path
	// broke. Frames that had arrived, and Done for every operation, come first.
	// The module releases the endpoint, whose methods then give ErrClosed.
	Lost(err error)
}

// Endpoint is one lane to one peer.
type Endpoint interface {
	Limits() Limits
	// Reserve returns n bytes for the caller to fill, and Commit must be the next
	// call into the module, Fill aside. It fails with ErrTooLarge above Limits.MaxPayload,
	// with ErrBusy while there is no room, and with ErrClosed. The first two
	// leave the endpoint usable.
	Reserve(n int) ([]byte, error)
	// Commit sends the reserved frame. It arrives unless the endpoint is lost.
	Commit(flags Flags)
	// Close gives the lane up. The peer gets the committed frames, and then Lost.
	// This side's handler gets Done for unfinished operations, and Lost, in a later Poll.
	Close()
}

// Filler is implemented by an endpoint that has a better way than copy to fill a large frame.
type Filler interface {
	// Fill is copy(dst, src), where dst is the rest of the reserved frame. The caller does not
	// read the frame afterwards. Src may be longer: all that is left of a message.
	Fill(dst, src []byte)
}

// Flags say how soon a frame matters.
type Flags uint8

const (
	// Urgent wakes a peer that is armed with OnUrgent.
	Urgent Flags = 1 << iota
	// Batch allows the module to hold the frame until the next Poll, or the next
	// commit without Batch, so that a burst shares one system call. The engine
	// polls within about a millisecond. A lone frame should not be held.
	Batch
)

// Limits describe an endpoint, and never change. MaxPayload and EagerLimit are
// the smaller of the two sides' values.
type Limits struct {
	// MaxPayload is the largest frame, in bytes.
	MaxPayload int
	// EagerLimit is the largest message worth sending before its receive is
	// posted. It may exceed MaxPayload: the engine then sends several frames.
	EagerLimit int
	// MaxEager, with CPUCopy, lets the engine go that far beyond EagerLimit where it
	// measures frames to be faster than RDMA. The two sides' values may differ.
	MaxEager int
	// MaxRDMA is the largest Get or Put, or 0 if this side can do neither.
	MaxRDMA int
	// CPUCopy says that Get and Put are copies made by the caller's CPU. Then two
	// ranks can share one transfer, and frames may well be faster.
	CPUCopy bool
	// Fragment, with CPUCopy, is the least part of a message that is worth a frame of its
	// own, so that both ranks copy at once. Zero leaves it to the engine.
	Fragment int
	// Latency and Bandwidth (bytes a second) are estimates, for comparing lanes.
	Latency   time.Duration
	Bandwidth int64
}

// Memory is implemented by modules that offer RDMA.
type Memory interface {
	// Register opens buf to Get and Put by peers, over any of the module's
	// endpoints, and appends the key that they need to key. The caller keeps buf
	// alive and pinned until Deregister. The engine survives a failure.
	Register(buf, key []byte) (Region, []byte, error)
	// Deregister ends a registration. The engine does so only when its peers have
	// finished with the region, or are lost.
	Deregister(Region)
}

// Keeper is implemented by a Memory that gains from knowing which memory lasts.
type Keeper interface {
	// Keep registers a segment once, so that Register is cheap for buffers inside it.
	// It may take long, and so is the one call that can run beside the others. After
	// an error nothing of the segment is registered.
	Keep(Segment) error
	// Forget undoes Keep, when no buffer inside the segment is in use. So does
	// Module.Close. A segment that the module does not know is ignored.
	Forget(Segment)
}

// Segment is memory outside the Go heap: a shared mapping of the whole file FD.
type Segment struct {
	Data []byte
	FD   int
}

// Region is a module's own handle for a registration.
type Region uint64

// Op is the engine's own handle for an RDMA operation, returned in Handler.Done.
type Op uint64

// RDMA is implemented by endpoints whose Limits.MaxRDMA is not 0.
//
// The key is borrowed for the call. The local buffer needs no registration; the
// caller keeps it alive and pinned until Done. An operation is either refused at
// once (ErrTooLarge, ErrBounds, ErrClosed; never ErrBusy) or ends in Done, which
// may report ErrBounds too. A failure leaves the endpoint usable unless Lost
// follows. An operation may need the target to poll, and is then urgent work there.
type RDMA interface {
	// Get reads len(dst) bytes, from offset in the peer's region.
	Get(dst, key []byte, offset int, op Op) error
	// Put writes src at offset in the peer's region. By Done, the peer can see it.
	Put(src, key []byte, offset int, op Op) error
}
