// Package link carries a reliable stream of bytes over TCP or UDP, without ever
// blocking. One goroutine at a time may use a Network and its links.
package link

import (
	"errors"
	"net/netip"
	"time"

	"github.com/rankwire/rankwire/btl/cci/internal/sendq"
)

// ErrEnded says that the other side had the link, and has it no more.
var ErrEnded = errors.New("the peer ended the connection")

// acceptPause is how long a listener rests when it can neither accept nor refuse.
const acceptPause = 50 * time.Millisecond

// Network is the sockets of one transport.
type Network interface {
	// Listen opens a port at addr. Poll hands each new link to accept.
	Listen(addr netip.Addr, accept func(Link)) (netip.AddrPort, error)
	// StopListening closes the ports, and keeps the links.
	StopListening()
	// Dial starts a link. A failure may also come later, through Receiver.Broken.
	Dial(from netip.Addr, to netip.AddrPort) (Link, error)
	// Poll serves the sockets that are ready, and reports whether any was.
	Poll() bool
	// Arm asks for a wake-up when a trusted link is ready; listeners and other
	// links always cause one. It returns false if a socket is ready already.
	Arm() bool
	Disarm()
	// Close releases the network, whose links must be closed.
	Close() error
}

// Link is one stream in each direction.
type Link interface {
	// Start comes first. The link sends what is appended to out.
	Start(out *sendq.Queue, r Receiver)
	// Trust says that the peer has proved itself, and is worth polling for.
	Trust()
	// Flush sends what the network will take. It never calls the receiver.
	Flush()
	// Undelivered counts the bytes that the peer may not have yet. It is called
	// only when nothing more will be queued.
	Undelivered() int
	// Shutdown ends the sending, and the use of the queue, but keeps acknowledging.
	Shutdown()
	// Close releases the link. The receiver is not called again.
	Close()
}

// Cipher encrypts links that have not been started.
type Cipher interface {
	Dialled(l Link, secret []byte) Link
	Accepted(l Link) Link
}

// Receiver is the user of a link. It is called only from Network.Poll and
// Clock.Expire, and may call any method of any link.
type Receiver interface {
	// Space returns where the next bytes of the stream belong, if that is known,
	// and how many more are worth reading beyond them.
	Space() (direct []byte, ahead int)
	// Filled says that n bytes were put in the direct space.
	Filled(n int)
	// Feed delivers the next bytes, which are borrowed for the call.
	Feed(data []byte)
	// Drained says that the queue has shrunk, or that more of it can be flushed.
	Drained()
	// Broken follows the last bytes that will arrive.
	Broken(err error)
}
