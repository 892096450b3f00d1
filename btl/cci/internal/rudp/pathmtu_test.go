package rudp

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

func withAndWithoutICMP(t *testing.T, test func(t *testing.T, icmp bool)) {
	t.Run("with ICMP", func(t *testing.T) { test(t, true) })
	t.Run("without ICMP", func(t *testing.T) { test(t, false) })
}

func TestDatagramsGrowToTheNarrowestHopAndOnlyProbesExceedIt(t *testing.T) {
	withAndWithoutICMP(t, func(t *testing.T, icmp bool) {
		for _, mtu := range []int{baseDatagram, testDatagram, 4000, jumbo - 1, jumbo} {
			s := newSimulation(1, weather{delay: hop, firstHop: jumbo, mtu: mtu, icmp: icmp})
			s.transfer(t, 4<<20)
			assert.Equal(t, mtu, s.a.tx.path.size)
			assert.Equal(t, 4<<20, s.a.dataBytes, "no data went twice")
			assert.Equal(t, testWindow, s.a.tx.congestion.threshold, "a lost probe is not congestion")
			if icmp {
				assert.LessOrEqual(t, s.a.tooLarge, 1)
			}
		}
	})
}

func TestPacketsInFlightAreCutAgainWhenThePathNarrows(t *testing.T) {
	withAndWithoutICMP(t, func(t *testing.T, icmp bool) {
		for _, mtu := range []int{testDatagram, 548} {
			for _, size := range []int{2000, 1 << 20} {
				s := newSimulation(1, weather{delay: hop, mtu: jumbo, icmp: icmp})
				s.transfer(t, 1<<20)
				s.mtu = mtu
				assert.Less(t, s.transfer(t, size), 200*time.Millisecond)
				s.transfer(t, 2<<20)
				assert.Equal(t, mtu, s.a.tx.path.size)
			}
		}
	})
}

func TestSearchStartsWithALargeMessageAndEndsWithoutAnother(t *testing.T) {
	s := newSimulation(1, weather{delay: hop, firstHop: jumbo})
	s.transfer(t, 1000)
	assert.Zero(t, s.a.tooLarge)
	s.transfer(t, 2000)
	s.runFor(50 * 2 * hop)
	assert.Equal(t, testDatagram, s.a.tx.path.size)
}

func TestPathThatIsNarrowerThanTheBaseFromTheStartWorks(t *testing.T) {
	s := newSimulation(1, weather{delay: hop, firstHop: jumbo, mtu: 548})
	s.transfer(t, 2<<20)
	assert.Equal(t, 548, s.a.tx.path.size)
}

func TestPathThatWidensIsFoundAgain(t *testing.T) {
	withAndWithoutICMP(t, func(t *testing.T, icmp bool) {
		s := newSimulation(1, weather{delay: hop, firstHop: jumbo, icmp: icmp})
		s.transfer(t, 4<<20)
		s.mtu, s.a.route = jumbo, jumbo
		s.runFor(raiseInterval)
		s.transfer(t, 1<<20)
		assert.Equal(t, jumbo, s.a.tx.path.size)
	})
}

func TestSlowReaderDoesNotNarrowThePath(t *testing.T) {
	s := newSimulation(1, weather{delay: hop, mtu: jumbo})
	for range 2 { // with a probe underway, and then with large packets
		s.b.deaf = true
		s.a.writeMuch(1 << 20)
		s.runFor(5 * time.Second)
		s.b.resume()
		s.finish(t)
		assert.Equal(t, jumbo, s.a.tx.path.size)
	}
}

func TestStreamsSurviveAnMTUThatKeepsChangingUnderLoss(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := newSimulation(seed, weather{
				loss: float64(seed%4) / 15, duplicates: 0.1, delay: hop, jitter: time.Duration(seed%5) * hop, mtu: jumbo,
			})
			for range 30 {
				s.a.write(1 + s.random.IntN(60_000))
				s.b.write(1 + s.random.IntN(10_000))
				for range s.random.IntN(100) {
					s.step()
				}
				s.mtu, s.icmp = max(s.mtu-s.random.IntN(700), wire.MinDatagram), s.random.IntN(2) == 0
			}
			s.finish(t)
		})
	}
}
