package rudp

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func withOpenWindow(t *testing.T) *simulation {
	s := newSimulation(1, weather{delay: hop})
	s.transfer(t, 2<<20)
	require.Equal(t, testWindow, s.a.tx.congestion.window)
	return s
}

func TestOutageLeavesTheLeastWindowAndSlowStartFollows(t *testing.T) {
	for _, size := range []int{8, 1 << 20} {
		s := withOpenWindow(t)
		c := &s.a.tx.congestion
		s.loss = 1
		s.a.writeMuch(size)
		s.runFor(time.Second)
		for s.loss = 0; s.a.out.Held() == size; {
			s.step()
		}
		assert.LessOrEqual(t, c.window, (leastWindow+1)*c.packet, "the least, and the packet that came through")
		assert.LessOrEqual(t, s.a.tx.underway, c.window+c.packet, "no burst follows the outage")
		assert.Equal(t, testWindow/2, c.threshold)
		s.transfer(t, 1<<20)
		assert.GreaterOrEqual(t, c.window, testWindow/2)
	}
}

func TestLossThatOnlyATimeoutFindsHalvesTheWindow(t *testing.T) {
	s := withOpenWindow(t)
	last := s.a.dataPackets + 1
	s.a.drop = func(n int) bool { return n == last }
	s.transfer(t, 8)
	assert.Equal(t, testWindow/2, s.a.tx.congestion.window)
}

func TestTimeoutsForASlowReaderAreUndone(t *testing.T) {
	for _, size := range []int{8, 1 << 20} {
		s := withOpenWindow(t)
		s.b.deaf = true
		s.a.writeMuch(size)
		s.runFor(time.Second)
		assert.Less(t, s.a.tx.congestion.window, testWindow/8)
		s.b.resume()
		s.finish(t)
		assert.Equal(t, testWindow, s.a.tx.congestion.window)
		assert.Equal(t, testWindow, s.a.tx.congestion.threshold)
	}
}
