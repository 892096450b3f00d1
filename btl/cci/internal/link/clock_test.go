package link

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTimersFireOnceAtTheirEarliestDeadlineUnlessClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		woken := make(chan struct{}, 1)
		clock, random := NewClock(func() { woken <- struct{}{} }), rand.New(rand.NewPCG(1, 0))
		want, got := make([]time.Duration, 10_000), make([]time.Duration, 10_000)
		for i := range want {
			timer := clock.NewTimer(func(now time.Duration) { got[i] += now })
			deadlines := []time.Duration{time.Duration(1 + random.IntN(20)), time.Duration(1 + random.IntN(20))}
			timer.Schedule(deadlines[0])
			if i%3 == 0 {
				timer.Close()
			} else {
				want[i] = slices.Min(deadlines)
			}
			timer.Schedule(deadlines[1])
		}
		for clock.Arm(); len(clock.timers) > 0; {
			<-woken
			require.LessOrEqual(t, clock.Expire(), expireBurst)
		}
		assert.Equal(t, want, got)
		assert.LessOrEqual(t, cap(clock.timers), 64)
	})
}
