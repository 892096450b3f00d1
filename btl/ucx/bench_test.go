//go:build ucx && cgo && linux && !portable

package ucx

import "testing"

// BenchmarkFrame is the CPU time of one small frame, on both sides together.
func BenchmarkFrame(b *testing.B) {
	from, to := connectedPair(b)
	arrived := false
	to.onFrame = func([]byte) { arrived = true }
	for b.Loop() {
		if _, err := from.lane.Reserve(32); err != nil {
			b.Fatal(err)
		}
		from.lane.Commit(0)
		for arrived = false; !arrived; {
			if !to.Poll(to) {
				from.Poll(from)
			}
		}
	}
}

func BenchmarkIdlePoll(b *testing.B) {
	s, _ := connectedPair(b)
	for b.Loop() {
		s.Poll(s)
	}
}
