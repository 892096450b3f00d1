//go:build unix

package launcher

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/rankwire/rankwire/internal/launch/control"
)

// defaultFanOut is the most hosts that one host reaches by ssh.
const defaultFanOut = 64

// chooseRoutes says how each host is reached, and by whom.
func (r *run) chooseRoutes() {
	var relayable []*host
	for _, entry := range r.placement.Hosts {
		switch name := entry.Name; {
		case r.viaSrun(r.spec, name):
			r.addHost(name, control.ViaSrun)
		case r.isLocal(name):
			r.local = r.addHost(name, control.Direct)
		case isLoopback(name):
			r.addHost(name, control.ViaSSH)
		default:
			relayable = append(relayable, r.addHost(name, control.ViaSSH))
		}
		added := r.hosts[len(r.hosts)-1]
		added.port, added.netInterface = entry.Port, entry.Interface
	}
	fanOut := defaultFanOut
	if r.spec.KeepGoing {
		fanOut = math.MaxInt // the loss of a relay would take other hosts with it
	}
	r.branch(nil, relayable, cmp.Or(r.spec.FanOut, fanOut))
}

// branch divides hosts evenly among at most fanOut children of parent. The first host of each
// share has the relay for the rest.
func (r *run) branch(parent *node, hosts []*host, fanOut int) {
	for shares := min(fanOut, len(hosts)); shares > 0; shares-- {
		size := (len(hosts) + shares - 1) / shares
		first, rest := hosts[0], hosts[1:size]
		hosts = hosts[size:]
		if len(rest) == 0 {
			first.hangFrom(parent)
			continue
		}
		relay := r.addNode(first.name, control.ViaSSH)
		relay.port = first.port
		relay.hangFrom(parent)
		first.route = control.Direct
		first.hangFrom(relay)
		r.branch(relay, rest, fanOut)
	}
}

// isLoopback reports a name that would lead each relay to its own host.
func isLoopback(name string) bool {
	name = name[strings.LastIndexByte(name, '@')+1:]
	address, _ := netip.ParseAddr(name)
	return address.IsLoopback() || strings.EqualFold(name, "localhost")
}

// needLocalAgent adds an agent without ranks, if this host has none.
func (r *run) needLocalAgent() {
	if r.local == nil {
		r.local = r.addHost("localhost", control.Direct)
	}
}

func (r *run) hasRemoteHosts() bool {
	return slices.ContainsFunc(r.hosts, func(h *host) bool { return h != r.local })
}
