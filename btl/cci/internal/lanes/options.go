package lanes

import (
	"cmp"
	"fmt"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci/internal/link"
	"github.com/rankwire/rankwire/btl/cci/internal/netif"
)

const (
	defaultEagerLimit = 64 << 10
	defaultKeepalive  = 2 * time.Minute
)

// Options are those of package cci.
type Options struct {
	Include, Exclude []string
	EagerLimit       int
	Keepalive        time.Duration
	Loopback         bool
}

// Open completes cfg from the options and this host's interfaces, and opens a module.
func (opt Options) Open(cfg Config) (btl.Module, error) {
	switch {
	case opt.EagerLimit < 0:
		return nil, fmt.Errorf("%s: the eager limit, %d, is negative", cfg.Name, opt.EagerLimit)
	case opt.Keepalive < 0:
		return nil, fmt.Errorf("%s: the keepalive time, %v, is negative", cfg.Name, opt.Keepalive)
	}
	cfg.EagerLimit = cmp.Or(opt.EagerLimit, defaultEagerLimit)
	cfg.Keepalive = cmp.Or(opt.Keepalive, defaultKeepalive)
	cfg.Loopback = opt.Loopback
	var err error
	if cfg.Host, err = netif.Discover(opt.Include, opt.Exclude); err != nil {
		return nil, fmt.Errorf("%s: %w", cfg.Name, link.WithRemedy(err))
	}
	m, err := Open(cfg)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cfg.Name, link.WithRemedy(err))
	}
	return m, nil
}
