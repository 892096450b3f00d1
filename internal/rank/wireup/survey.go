package wireup

import (
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci"
	"github.com/rankwire/rankwire/btl/self"
	"github.com/rankwire/rankwire/internal/rank/settings"
)

// Finding is what a module offers between two ranks of this host.
type Finding struct {
	Name   string
	Limits btl.Limits
	Err    error // why it is unavailable
}

// Survey opens each module twice, and connects the two, since limits belong to a lane.
func Survey(s settings.Settings) []Finding {
	// Encryption changes no limit, and rankrun has no TLS.
	r, hub := &Rank{Options: Options{Settings: s, OpenTLS: cci.OpenTCP}, Hosts: []int{0, 0}}, new(self.Hub)
	own := transport{name: "self", open: func(cfg btl.Config) (btl.Module, error) { return hub.Open(cfg), nil }}
	var findings []Finding
	for _, t := range slices.Insert(r.transports(), 0, own) {
		limits, err := try(t)
		findings = append(findings, Finding{t.name, limits, err})
	}
	return findings
}

func try(t transport) (btl.Limits, error) {
	var pair [2]btl.Module
	var closing sync.WaitGroup
	defer closing.Wait()
	secret := []byte(rand.Text())
	for rank := range pair {
		m, err := t.open(btl.Config{Self: btl.Name{Rank: int32(rank)}, Secret: func(uint64) []byte { return secret }, Wake: func() {}})
		if err != nil {
			return btl.Limits{}, err
		}
		defer closing.Go(func() { _ = m.Close() }) // together, since each waits to hear from the other
		pair[rank] = m
	}
	var p probe
	p.err = pair[0].Dial(btl.Name{Rank: 1}, pair[1].Address())
	for deadline := time.Now().Add(10 * time.Second); p.err == nil && p.ends < 2; time.Sleep(100 * time.Microsecond) {
		if time.Now().After(deadline) {
			return btl.Limits{}, errors.New("two ranks of this host did not connect in 10 s")
		}
		pair[0].Poll(&p)
		pair[1].Poll(&p)
	}
	return p.limits, p.err
}

// probe is the sink and the handler of both ends.
type probe struct {
	limits btl.Limits
	ends   int
	err    error
}

func (p *probe) Connected(_ btl.Name, ep btl.Endpoint) btl.Handler {
	p.limits = ep.Limits()
	p.ends++
	return p
}

func (p *probe) Unreachable(_ btl.Name, err error) { p.err = err }
func (p *probe) Frame([]byte) bool                 { return false }
func (p *probe) Done(btl.Op, error)                {}
func (p *probe) Writable()                         {}
func (p *probe) Lost(error)                        {}
