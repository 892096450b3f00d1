package pml

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// costs says how long each method takes for a transfer, and how long the program takes after it.
type costs map[Method][2]time.Duration

// mostUsed runs transfers one after the other, and returns the method that moved nine tenths of them.
func mostUsed(t *tuner, size int, c costs) Method {
	const transfers = 10_000
	used, now := map[Method]int{}, t.lastEnd
	for range transfers {
		m := t.current
		t.record(m, now, now+c[m][0], size, false)
		now += c[m][0] + c[m][1]
		if used[m]++; used[m] > transfers*9/10 {
			return m
		}
	}
	return Auto
}

func TestTunerFollowsTheFastestMethod(t *testing.T) {
	tune := newTuner()
	assert.Equal(t, Get, mostUsed(tune, 1<<20, costs{Shared: {200}, Fragments: {150}, Get: {100}}))
	assert.Equal(t, Shared, mostUsed(tune, 1<<20, costs{Shared: {200}, Fragments: {300}, Get: {400}}))
}

func TestTwoTunersFindAMethodThatPaysOnlyIfBothUseIt(t *testing.T) {
	const size, cold, transfers = 64 << 10, 100, 20_000
	both, now, together := [2]*tuner{newTuner(), newTuner()}, time.Duration(0), 0
	for i := range transfers {
		used, took := [2]Method{both[0].current, both[1].current}, time.Duration(900)
		switch {
		case used == [2]Method{Get, Get}:
			took = 800
		case used == [2]Method{Fragments, Fragments} && i > cold:
			took = 600
			together++
		}
		for rank, tune := range both {
			// The two never measure quite the same.
			tune.record(used[rank], now, now+took+time.Duration(rank*int(used[rank])*7), size, false)
		}
		now += took
	}
	assert.Greater(t, together, transfers*8/10)
}

func TestTunerCountsWhatFollowsATransferUnlessNoCacheHoldsIt(t *testing.T) {
	c := costs{Shared: {100, 300}, Fragments: {200, 50}, Get: {300, 100}}
	assert.Equal(t, Fragments, mostUsed(newTuner(), 256<<10, c))
	assert.Equal(t, Shared, mostUsed(newTuner(), beyondCaches, c))
}
