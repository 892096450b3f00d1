package netif

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

// maxName is the longest name that Linux gives an interface.
const maxName = 15

// filter is a list of interface names and subnets.
type filter struct {
	names   []string
	subnets []netip.Prefix
}

func parseFilter(what string, entries []string) (filter, error) {
	var f filter
	for _, entry := range entries {
		entry = strings.TrimSpace(entry)
		if subnet, err := netip.ParsePrefix(entry); err == nil {
			f.subnets = append(f.subnets, subnet)
		} else if ip, err := netip.ParseAddr(entry); err == nil && ip.Zone() == "" {
			f.subnets = append(f.subnets, netip.PrefixFrom(ip, ip.BitLen()))
		} else if isName(entry) {
			f.names = append(f.names, entry)
		} else {
			return f, fmt.Errorf("interfaces to %s: %q is neither a name such as eth0 nor a subnet such as 10.1.0.0/16", what, entry)
		}
	}
	return f, nil
}

// isName is false for what is more likely a mistyped subnet, list or pattern.
func isName(entry string) bool {
	return len(entry) <= maxName && !strings.ContainsAny(entry, "/:%,;*?[\"' \t\n") && strings.Trim(entry, "0123456789.") != ""
}

func (f filter) matches(a Addr) bool {
	return slices.Contains(f.names, a.Name) ||
		slices.ContainsFunc(f.subnets, func(subnet netip.Prefix) bool { return subnet.Contains(a.IP()) })
}

// Choose returns the addresses that match include, if that is not empty, and do
// not match exclude. It keeps at most one loopback address.
func Choose(all []Addr, include, exclude []string) ([]Addr, error) {
	in, err := parseFilter("include", include)
	if err != nil {
		return nil, err
	}
	out, err := parseFilter("exclude", exclude)
	if err != nil {
		return nil, err
	}
	var chosen []Addr
	for _, a := range all {
		spare := a.IP().IsLoopback() && slices.ContainsFunc(chosen, func(b Addr) bool { return b.IP().IsLoopback() })
		if (len(include) == 0 || in.matches(a)) && !out.matches(a) && !spare {
			chosen = append(chosen, a)
		}
	}
	switch {
	case len(all) == 0:
		return nil, errors.New("no network interface is up with an address, not even loopback")
	case len(chosen) == 0:
		return nil, fmt.Errorf("including %q and excluding %q leaves no network interface; this host has %s", include, exclude, describe(all))
	case len(chosen) > wire.MaxListeners:
		return nil, fmt.Errorf("this host has %d network addresses, and the most is %d: include only those that the job needs", len(chosen), wire.MaxListeners)
	}
	return chosen, nil
}

func describe(addrs []Addr) string {
	parts := make([]string, len(addrs))
	for i, a := range addrs {
		parts[i] = fmt.Sprintf("%s (%v)", a.Name, a.Prefix)
	}
	return strings.Join(parts, ", ")
}
