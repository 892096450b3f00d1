package wireup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci"
	"github.com/rankwire/rankwire/btl/self"
	"github.com/rankwire/rankwire/btl/shm"
	"github.com/rankwire/rankwire/btl/ucx"
	"github.com/rankwire/rankwire/internal/platform"
	"github.com/rankwire/rankwire/pml"
)

// transport is a module that can be chosen.
type transport struct {
	name      string
	network   bool // it reaches other hosts
	byDefault bool // it is opened when the settings name none
	open      func(btl.Config) (btl.Module, error)
}

// transports lists all but self, best first.
func (r *Rank) transports() []transport {
	s, local := r.Settings, r.localRanks()
	remote := local < len(r.Hosts)
	network := cci.Options{Include: s.IfInclude, Exclude: s.IfExclude, EagerLimit: s.CCIEagerLimit, Keepalive: s.Keepalive}
	tcp, neighbours := network, local > 1 && r.Hub == nil
	// Where cci-tcp only stands in for shm, no other host is to reach it.
	tcp.Loopback = platform.Portable && !remote && len(s.BTL) == 0
	all := []transport{
		{"shm", false, neighbours && !platform.Portable, func(cfg btl.Config) (btl.Module, error) {
			opt := shm.Options{EagerLimit: s.ShmEagerLimit, NoRDMA: !s.ShmRDMA, LocalRanks: local, Launcher: r.launcherPID()}
			if opt.EagerLimit == 0 && r.oversubscribedHere() {
				opt.EagerLimit = oversubscribedEagerLimit
			}
			if bypass := s.Rendezvous == "bypass"; bypass || s.Rendezvous == "fragments" {
				opt.Bypass = &bypass
			}
			return shm.Open(cfg, opt)
		}},
		{"ucx", true, remote && !s.Encrypt && ucx.HasDevice(), func(cfg btl.Config) (btl.Module, error) {
			return ucx.Open(cfg, ucx.Options{Library: s.UCXLibrary})
		}},
		{"cci-tcp", true, remote || neighbours && platform.Portable, func(cfg btl.Config) (btl.Module, error) {
			if s.Encrypt {
				return r.OpenTLS(cfg, tcp)
			}
			return cci.OpenTCP(cfg, tcp)
		}},
		{"cci-sock", true, false, func(cfg btl.Config) (btl.Module, error) { return cci.OpenSock(cfg, network) }},
	}
	for i, t := range all {
		if s.Forbids(t.name) {
			all[i].open = func(btl.Config) (btl.Module, error) {
				return nil, errors.New("it cannot encrypt, and RANKWIRE_ENCRYPT is on")
			}
		}
	}
	return all
}

// oversubscribedEagerLimit is the network's, since context switches make a handshake as slow as there.
const oversubscribedEagerLimit = 64 << 10

// SharesMemory reports whether the build and the settings let ranks of one host map each other's memory.
func (r *Rank) SharesMemory() bool {
	asked := r.Settings.BTL
	return !platform.Portable && (len(asked) == 0 || slices.Contains(asked, "shm") || slices.Equal(asked, []string{"self"}))
}

func (r *Rank) openModules() error {
	asked := r.Settings.BTL
	chosen := slices.DeleteFunc(r.transports(), func(t transport) bool {
		return !slices.Contains(asked, t.name) && (len(asked) > 0 || !t.byDefault)
	})
	hub := cmp.Or(r.Hub, new(self.Hub))
	if len(chosen) > 0 {
		hub = new(self.Hub) // goroutine ranks are to use what was asked for
	}
	switch list := strings.Join(asked, ","); {
	case r.localRanks() < len(r.Hosts) && !slices.ContainsFunc(chosen, func(t transport) bool { return t.network }):
		return fmt.Errorf("%w: RANKWIRE_BTL=%s does not reach the ranks on other hosts: add cci-tcp", pml.ErrInvalid, list)
	case len(r.Hosts) > 1 && len(chosen) == 0 && r.Hub == nil:
		return fmt.Errorf("%w: RANKWIRE_BTL=%s does not reach the other ranks: add %s", pml.ErrInvalid, list, onOneHost())
	}
	r.add(hub.Open(r.moduleConfig()))
	return r.open(chosen)
}

// onOneHost names the transport between the processes of a host.
func onOneHost() string {
	if platform.Portable {
		return "cci-tcp"
	}
	return "shm"
}

func (r *Rank) moduleConfig() btl.Config {
	return btl.Config{Self: r.Self, Secret: r.secretOf, Wake: r.Engine.Wake}
}

func (r *Rank) open(chosen []transport) error {
	for _, t := range chosen {
		m, err := t.open(r.moduleConfig())
		switch {
		case err == nil:
			r.add(m)
		case t.name != "ucx" || len(r.Settings.BTL) > 0:
			return err
		case slices.Index(r.Hosts, r.Hosts[r.Self.Rank]) == int(r.Self.Rank): // one warning a host
			fmt.Fprintf(os.Stderr, "rankwire: rank %d: this host has an RDMA device, but uses TCP: %v\n", r.Self.Rank, err)
		}
	}
	return nil
}

// add keeps the modules best first, though joining opens some late.
func (r *Rank) add(m btl.Module) {
	all := r.transports()
	place := func(o opened) int { return slices.IndexFunc(all, func(t transport) bool { return t.name == o.name }) }
	r.modules = append(r.modules, opened{m, entry{m.Name(), m.Address()}})
	slices.SortFunc(r.modules, func(a, b opened) int { return place(a) - place(b) })
	r.Engine.AddModule(m)
}

// opened is a module, which belongs to the engine, and what peers need to know of it.
type opened struct {
	module btl.Module
	entry
}

func (r *Rank) secretOf(job uint64) []byte {
	if job != r.Self.Job {
		return r.joined.secretOf(job)
	}
	return r.secret
}

func (r *Rank) modex() (c modex) {
	r.opening.Lock()
	defer r.opening.Unlock()
	for _, m := range r.modules {
		c = append(c, m.entry)
	}
	return c
}

// routes lists the modules that both ranks have, best first.
func (r *Rank) routes(theirs modex) (routes []pml.Route) {
	r.opening.Lock()
	defer r.opening.Unlock()
	for _, m := range r.modules {
		for _, e := range theirs {
			// Only goroutine ranks share a hub, and the failure would clutter an error.
			if e.name == m.name && (e.name != "self" || slices.Equal(e.address, m.address)) {
				routes = append(routes, pml.Route{Module: m.module, Address: e.address})
			}
		}
	}
	return routes
}
