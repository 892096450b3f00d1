// Package cci carries frames and RDMA between hosts, over TCP (cci-tcp) or over
// reliable UDP (cci-sock). It follows the model of the Common Communication
// Interface, in pure Go and with a wire format of its own: it does not talk to
// the C library. Peers prove that they know the job's secret, but only package ccitls
// encrypts their traffic. cci-tcp needs Linux or macOS, and cci-sock Linux.
package cci

import (
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci/internal/lanes"
	"github.com/rankwire/rankwire/btl/cci/internal/link"
)

// Options tune a module. Zero values mean the defaults.
type Options struct {
	// Include and Exclude list interfaces by name ("eth0"), subnet ("10.1.0.0/16")
	// or address. An address is used if it matches Include, or that is empty, and
	// does not match Exclude.
	Include, Exclude []string
	// EagerLimit is the largest message that is sent before its receive is
	// posted. The default is 64 KiB.
	EagerLimit int
	// Keepalive is the time within which a silent lane is lost; at least half of
	// it is always allowed. The default is two minutes. The end of a peer's
	// process is noticed without this wait.
	Keepalive time.Duration
	// Loopback has the module listen only there, until its method ListenOnAll() error is called.
	Loopback bool
}

// OpenTCP opens cci-tcp, which listens on a free TCP port of each address in use.
func OpenTCP(cfg btl.Config, opt Options) (btl.Module, error) {
	return lanes.Options(opt).Open(lanes.Config{Config: cfg, Name: "cci-tcp", Network: link.NewTCP})
}

// OpenSock opens cci-sock, which listens on a free UDP port of each address in use.
func OpenSock(cfg btl.Config, opt Options) (btl.Module, error) {
	return lanes.Options(opt).Open(lanes.Config{Config: cfg, Name: "cci-sock", Network: link.NewUDP, Datagram: true})
}
