//go:build !portable

package lanes

import (
	"net/netip"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl/cci/internal/netif"
)

// withoutDescriptors runs do while the process can open nothing.
func withoutDescriptors(t *testing.T, do func()) {
	var old syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &old))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 128, Max: old.Max}))
	defer func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &old)) }()
	for fd, err := syscall.Dup(2); err == nil; fd, err = syscall.Dup(2) {
		defer syscall.Close(fd)
	}
	do()
}

// dialWhileShort has rank 0 dial rank 1, with one of them out of descriptors until cond holds.
func dialWhileShort(t *testing.T, r []*rank, short int, cond func() bool) {
	as := func(i int, do func()) {
		if i == short {
			withoutDescriptors(t, do)
		} else {
			do()
		}
	}
	as(0, func() { require.NoError(t, r[0].Dial(r[1].cfg.Self, r[1].Address())) })
	require.Eventually(t, func() bool {
		for i := range r {
			as(i, func() { r[i].Poll(r[i]) })
		}
		return cond()
	}, 20*time.Second, time.Millisecond)
}

func onEitherSide(t *testing.T, test func(t *testing.T, c *cluster, short int)) {
	for short, side := range []string{"dialler", "listener"} {
		t.Run(side, func(t *testing.T) { onBoth(t, func(t *testing.T, c *cluster) { test(t, c, short) }) })
	}
}

func TestPassingLackOfDescriptorsIsWaitedOut(t *testing.T) {
	onEitherSide(t, func(t *testing.T, c *cluster, short int) {
		r, until := c.ranks(t, 2)
		polls := 0
		dialWhileShort(t, r, short, func() bool { polls++; return polls == 50 })
		require.Empty(t, r[0].ends)
		until(func() bool { return r[0].settled() && r[1].settled() })
		assert.Empty(t, r[0].unreachable)
		assert.Len(t, r[0].ends, 2)
	})
}

func TestLastingLackOfDescriptorsIsNamedWithItsRemedy(t *testing.T) {
	onEitherSide(t, func(t *testing.T, c *cluster, short int) {
		c.keepalive = time.Second
		r, until := c.ranks(t, 2)
		dialWhileShort(t, r, short, func() bool { return len(r[0].unreachable) > 0 })
		cause := []string{"too many open files: the process is out of file", "at the peer, the process is out of file"}[short]
		assert.ErrorContains(t, r[0].unreachable[0], cause)
		assert.ErrorContains(t, r[0].unreachable[0], "raise ulimit -n")

		require.NoError(t, r[0].Dial(r[1].cfg.Self, r[1].Address()))
		until(func() bool { return len(r[0].ends) > 0 })
	})
}

func TestRouteThatCannotBeLookedUpYetIsWaitedFor(t *testing.T) {
	c := new(cluster)
	r, until := c.ranks(t, 2)
	host, failures := r[0].cfg.Host, 10
	host.Chosen = slices.Clone(host.Chosen[:1])
	own := host.Chosen[0].IP()
	host.Chosen[0] = netif.Addr{Interface: 1, Prefix: netip.PrefixFrom(own, 32)} // no peer is on its subnet
	host.Source = func(netip.AddrPort) (netip.Addr, error) {
		if failures--; failures >= 0 {
			return netip.Addr{}, syscall.EMFILE
		}
		return own, nil
	}
	require.NoError(t, r[0].Dial(r[1].cfg.Self, r[1].Address()))
	until(func() bool { return len(r[0].ends) == 2 })
}
