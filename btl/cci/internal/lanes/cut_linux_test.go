package lanes

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/btl/cci/internal/core"
)

// filterFirstSubnet has the kernel keep at most so many bytes of each packet for
// this process's sockets on a cluster's first interface. With 0, the link is cut.
func filterFirstSubnet(t *testing.T, keep uint32) {
	descriptors, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	program := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: keep}}
	for _, entry := range descriptors {
		fd, _ := strconv.Atoi(entry.Name())
		local, _ := unix.Getsockname(fd)
		if at, ok := local.(*unix.SockaddrInet4); ok && at.Addr[0] == 127 && at.Addr[1] == 1 {
			require.NoError(t, unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &program))
		}
	}
}

func (r *rank) endOn(index uint32) *end {
	return r.ends[slices.IndexFunc(r.ends, func(e *end) bool { return e.pair.Local == index })]
}

func TestCutLinkLosesOnlyItsLaneInTimeAndWritesNothingAfterwards(t *testing.T) {
	onBoth(t, func(t *testing.T, c *cluster) {
		c.keepalive = 2 * time.Second
		r, until := c.ranks(t, 2)
		require.NoError(t, r[0].Dial(r[1].cfg.Self, r[1].Address()))
		until(func() bool { return len(r[0].ends) == 2 && len(r[1].ends) == 2 })

		const size = 32 << 20 // more than sockets hold
		source := bytes.Repeat([]byte{1}, size)
		var got, written [2][]byte
		var sourceKeys [2][]byte
		for i := range r {
			got[i], written[1-i] = make([]byte, size), make([]byte, size)
			_, sourceKeys[i], _ = r[1-i].Register(source, nil)
			_, target, _ := r[1-i].Register(written[1-i], nil)
			require.NoError(t, r[i].endOn(1).Get(got[i], sourceKeys[i], 0, 1))
			require.NoError(t, r[i].endOn(1).Put(source, target, 0, 2))
		}
		until(func() bool { return got[0][0]+got[1][0]+written[0][0]+written[1][0] == 4 })

		filterFirstSubnet(t, 0)
		cut, lost := time.Now(), 0
		for i := range r {
			r[i].endOn(2).onLost = func(err error) { t.Errorf("the sound lane was lost: %v", err) }
			r[i].endOn(1).onLost = func(err error) {
				assert.Less(t, time.Since(cut), c.keepalive)
				assert.Len(t, r[i].endOn(1).outcomes, 2)
				assert.NotContains(t, r[i].endOn(1).outcomes, nil)
				if lost++; lost == 1 {
					assert.ErrorIs(t, err, core.ErrSilent)
				}
				clear(got[i])
				clear(written[i])
			}
		}
		until(func() bool { return lost == 2 })

		filterFirstSubnet(t, 1<<20)
		for i := range r {
			again, sound := make([]byte, size), r[i].endOn(2)
			require.NoError(t, sound.Get(again, sourceKeys[i], 0, 3))
			until(func() bool { return len(sound.outcomes) > 0 })
			assert.True(t, bytes.Equal(source, again))
		}
		for i := range r {
			r[i].endOn(2).onLost = nil
			assert.Equal(t, 2*size, bytes.Count(got[i], []byte{0})+bytes.Count(written[i], []byte{0}))
		}
	})
}
