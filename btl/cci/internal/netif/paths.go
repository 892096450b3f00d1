package netif

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

// Pair names a lane by the interface at each end. The zero Pair is the only
// lane between two ranks of one namespace.
type Pair struct{ Local, Remote uint32 }

// Path is one way to make a lane. Several may share a Pair.
type Path struct {
	Pair
	From netip.Addr
	To   netip.AddrPort
}

// Paths returns what is worth dialling at a peer, and why the rest is not.
func (h *Host) Paths(peer wire.Address) (paths []Path, skipped []error) {
	if h.shares(peer) {
		i := max(0, slices.IndexFunc(peer.Listeners, func(l wire.Listener) bool { return l.At.Addr().IsLoopback() }))
		to := peer.Listeners[i].At
		return []Path{{From: to.Addr(), To: to}}, nil
	}
	for _, l := range peer.Listeners {
		from, err := h.sourceFor(l, paths)
		if err != nil {
			skipped = append(skipped, fmt.Errorf("%v: %w", l.At, err))
			continue
		}
		paths = append(paths, Path{Pair: Pair{from.Interface, l.Interface}, From: from.IP(), To: l.At})
	}
	return paths, skipped
}

// Bandwidth is the estimate for the local end of a lane.
func (h *Host) Bandwidth(p Pair) int64 {
	if p == (Pair{}) {
		return loopbackBandwidth
	}
	if i := slices.IndexFunc(h.All, func(a Addr) bool { return a.Interface == p.Local }); i >= 0 {
		return h.All[i].Bandwidth
	}
	return unknownBandwidth
}

func (h *Host) owns(ip netip.Addr) bool {
	return ip.IsLoopback() || slices.ContainsFunc(h.All, func(a Addr) bool { return a.IP() == ip })
}

// shares reports whether the peer is in our namespace. The place alone would not
// tell apart virtual machines that were resumed from one snapshot.
func (h *Host) shares(peer wire.Address) bool {
	foreign := func(l wire.Listener) bool { return !h.owns(l.At.Addr()) }
	unknown := peer.Place == wire.Place{} || h.Place == wire.Place{}
	return (unknown || peer.Place == h.Place) && len(peer.Listeners) > 0 && !slices.ContainsFunc(peer.Listeners, foreign)
}

// sourceFor picks our end of the path to a listener on another host.
func (h *Host) sourceFor(l wire.Listener, earlier []Path) (Addr, error) {
	if h.owns(l.At.Addr()) {
		return Addr{}, errors.New("not dialled, as that address leads back to this host")
	}
	// Of our interfaces on its subnet, take the one that serves the fewest others.
	var best Addr
	least := len(earlier) + 1
	for _, a := range h.Chosen {
		load := 0
		for _, p := range earlier {
			if p.Local == a.Interface && p.Remote != l.Interface {
				load++
			}
		}
		if a.Prefix.Contains(l.At.Addr()) && load < least {
			best, least = a, load
		}
	}
	if best.Prefix.IsValid() {
		return best, nil
	}
	source, err := h.Source(l.At)
	if err != nil {
		return Addr{}, fmt.Errorf("no route: %w", innermost(err))
	}
	i := slices.IndexFunc(h.Chosen, func(a Addr) bool { return a.IP() == source })
	if i < 0 {
		return Addr{}, fmt.Errorf("not dialled, as the route starts at %v, which is not among the interfaces to use", source)
	}
	return h.Chosen[i], nil
}

// innermost drops the wrapping of package net, which would speak of a UDP dial.
func innermost(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
