//go:build !linux

package netif

import (
	"errors"
	"net/netip"
)

func addresses() ([]Addr, error) { return nil, errors.ErrUnsupported }

func routeSource(netip.AddrPort) (netip.Addr, error) { return netip.Addr{}, errors.ErrUnsupported }
