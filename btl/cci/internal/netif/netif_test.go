package netif

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

// addrs reads "name=prefix" words. Interfaces are numbered from 1 as they appear.
func addrs(text string) (all []Addr) {
	index := map[string]uint32{}
	for word := range strings.FieldsSeq(text) {
		name, prefix, _ := strings.Cut(word, "=")
		if index[name] == 0 {
			index[name] = uint32(len(index) + 1)
		}
		all = append(all, Addr{Name: name, Interface: index[name], Prefix: netip.MustParsePrefix(prefix)})
	}
	return all
}

const typical = "lo=127.0.0.1/8 lo=::1/128 eth0=10.0.0.1/24 eth0=fd00::1/64 ib0=10.1.0.1/24 docker0=172.17.0.1/16"

func TestChooseFollowsNamesSubnetsAndAddresses(t *testing.T) {
	for _, c := range []struct {
		include, exclude []string
		want             string
	}{
		{nil, nil, "127.0.0.1 10.0.0.1 fd00::1 10.1.0.1 172.17.0.1"},
		{[]string{" eth0 ", "absent0"}, nil, "10.0.0.1 fd00::1"},
		{[]string{"10.1.0.77/16", "fd00::1"}, nil, "fd00::1 10.1.0.1"},
		{nil, []string{"docker0", "lo", "::/0"}, "10.0.0.1 10.1.0.1"},
		{[]string{"10.0.0.0/8"}, []string{"ib0"}, "10.0.0.1"},
		{[]string{"lo"}, []string{"127.0.0.1"}, "::1"},
	} {
		chosen, err := Choose(addrs(typical), c.include, c.exclude)
		require.NoError(t, err)
		var got []string
		for _, a := range chosen {
			got = append(got, a.IP().String())
		}
		assert.Equal(t, c.want, strings.Join(got, " "), "include %q, exclude %q", c.include, c.exclude)
	}
}

func TestMalformedEntryIsNamed(t *testing.T) {
	for _, entry := range []string{"", "10.0.0.0/33", "10.0.0", "10.0.0.300", "eth*", "eth0 ib0", "eth0,ib0", "fe80::1%eth0", "a-name-that-is-too-long"} {
		_, err := Choose(addrs(typical), []string{"eth0", entry}, nil)
		assert.ErrorContains(t, err, fmt.Sprintf("include: %q", entry))
		_, err = Choose(addrs(typical), nil, []string{entry})
		assert.ErrorContains(t, err, fmt.Sprintf("exclude: %q", entry))
	}
}

func TestChoiceThatLeavesNothingListsWhatThereIs(t *testing.T) {
	_, err := Choose(addrs(typical), []string{"eht0"}, nil)
	assert.ErrorContains(t, err, `"eht0"`)
	assert.ErrorContains(t, err, "eth0 (10.0.0.1/24)")
}

func paths(t *testing.T, ours, theirs string, place wire.Place, exclude ...string) (dialled []string, skipped error) {
	h := Host{All: addrs(ours), Source: func(to netip.AddrPort) (netip.Addr, error) {
		if to.Addr().Is6() {
			return netip.Addr{}, errors.New("network is unreachable")
		}
		return netip.MustParseAddr("10.0.0.1"), nil
	}}
	var err error
	h.Chosen, err = Choose(h.All, nil, exclude)
	require.NoError(t, err)
	peer := wire.Address{Place: place}
	for _, a := range addrs(theirs) {
		peer.Listeners = append(peer.Listeners, wire.Listener{At: netip.AddrPortFrom(a.IP(), 7), Interface: a.Interface})
	}
	found, reasons := h.Paths(peer)
	for _, p := range found {
		dialled = append(dialled, fmt.Sprintf("%v>%v %v", p.From, p.To.Addr(), p.Pair))
	}
	return dialled, errors.Join(reasons...)
}

func TestPeerInOurNamespaceHasOnePath(t *testing.T) {
	dialled, _ := paths(t, typical, "eth0=10.0.0.1/24 lo=127.0.0.1/8", wire.Place{})
	assert.Equal(t, []string{"127.0.0.1>127.0.0.1 {0 0}"}, dialled)
	dialled, _ = paths(t, typical, "eth0=10.0.0.1/24 ib0=10.1.0.1/24", wire.Place{})
	assert.Equal(t, []string{"10.0.0.1>10.0.0.1 {0 0}"}, dialled, "the peer excludes loopback")
}

func TestAddressesThatAreAlsoOursAreNotDialled(t *testing.T) {
	for _, place := range []wire.Place{{1}, {}} { // the second is a clone of our virtual machine
		dialled, skipped := paths(t, typical, strings.NewReplacer("0.0.1/24", "0.0.2/24", "1.0.1/", "1.0.2/", "fd00::1", "fd00::2").Replace(typical), place)
		assert.Equal(t, []string{"10.0.0.1>10.0.0.2 {2 2}", "fd00::1>fd00::2 {2 2}", "10.1.0.1>10.1.0.2 {3 3}"}, dialled)
		assert.ErrorContains(t, skipped, "172.17.0.1:7: not dialled")
	}
}

func TestInterfacesOnOneSubnetArePairedOff(t *testing.T) {
	dialled, _ := paths(t, "a=10.0.0.1/24 b=10.0.0.2/24", "a=10.0.0.3/24 b=10.0.0.4/24", wire.Place{1})
	assert.Equal(t, []string{"10.0.0.1>10.0.0.3 {1 1}", "10.0.0.2>10.0.0.4 {2 2}"}, dialled)
}

func TestOtherSubnetsFollowTheRoutesUnlessThoseAreExcluded(t *testing.T) {
	const theirs = "eth0=10.9.0.2/24 eth0=fd09::2/64"
	dialled, skipped := paths(t, typical, theirs, wire.Place{1})
	assert.Equal(t, []string{"10.0.0.1>10.9.0.2 {2 1}"}, dialled)
	assert.ErrorContains(t, skipped, "[fd09::2]:7: no route")
	dialled, skipped = paths(t, typical, theirs, wire.Place{1}, "eth0")
	assert.Empty(t, dialled)
	assert.ErrorContains(t, skipped, "the route starts at 10.0.0.1")
}
