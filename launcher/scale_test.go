//go:build linux

package launcher

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/job"
)

func TestNoHostOpensMoreThan64ConnectionsAtAnySize(t *testing.T) {
	for hosts, levels := range map[int]int{64: 1, 65: 2, 4160: 2, 4161: 3, 65536: 3} {
		r := planned(t, job.Spec{}, fmt.Sprintf("n[1-%d].invalid", hosts))
		opened, deepest := map[*node]int{}, 0
		for _, h := range r.hosts {
			n, level := h.node, 0
			if n.route == control.Direct {
				n = n.parent
			}
			require.Equal(t, h.name, n.name)
			for opened[n.parent]++; n != nil; n = n.parent {
				level++
			}
			deepest = max(deepest, level)
		}
		for _, count := range opened {
			require.LessOrEqual(t, count, 64, "%d hosts", hosts)
		}
		assert.Equal(t, levels, deepest, "%d hosts", hosts)
	}
}

func TestLoopbackNamesAreNeverLeftToARelay(t *testing.T) {
	r := planned(t, job.Spec{FanOut: 1}, "a.invalid,me@localhost,127.0.0.2,me@[::1],b.invalid")
	for _, h := range r.hosts[1:4] {
		assert.Nil(t, h.parent, h.name)
	}
	assert.Equal(t, "a.invalid", r.hosts[4].parent.name)
}

// manyPrograms plans a job of eight ranks a host, each host with a program of its own.
func manyPrograms(t testing.TB, ranks int) *run {
	var lists []string
	for host := range ranks / 8 {
		lists = append(lists, fmt.Sprintf("n%d.invalid:8", host))
	}
	return planned(t, job.Spec{}, lists...)
}

// rehearse plays the part of every agent and rank in a job that only calls Init and Close.
func rehearse(t testing.TB, r *run) {
	defer pretendStarted(r)()
	for _, h := range r.hosts {
		r.received(h.node, control.Frame{Kind: control.Greeted})
		r.received(h.node, control.Frame{Kind: control.Ready})
	}
	each := func(f control.Frame) {
		for f.Rank = range r.placement.Host {
			r.received(r.hostOf(f.Rank).node, f)
		}
	}
	for _, request := range []string{
		"init pmi_version=1", "get_my_kvsname", "get key=PMI_process_mapping", fmt.Sprint("rankwire_tether version=", oob.Version),
		"barrier_in", "put key=modex value=address", "barrier_in", "get key=modex", "barrier_in", "finalize",
	} {
		each(control.Frame{Kind: control.PMI, Data: []byte("cmd=" + request)})
	}
	each(control.Frame{Kind: control.OOB, Value: int(oob.Bye)})
	for _, kind := range []control.Kind{control.OOBClosed, control.Hangup, control.Stdout, control.Stderr, control.Exit} {
		each(control.Frame{Kind: kind})
	}
	require.Equal(t, running, r.phase, r.verdict.message)
}

// All that the launcher sends, it allocates first, so this bounds its traffic too.
func TestWhatTheLauncherAllocatesForARankDoesNotGrowWithTheJob(t *testing.T) {
	allocated := func(ranks int) float64 {
		r := manyPrograms(t, ranks)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		rehearse(t, r)
		runtime.ReadMemStats(&after)
		return float64(after.TotalAlloc-before.TotalAlloc) / float64(ranks)
	}
	small, large := allocated(1000), allocated(10_000)
	assert.Less(t, large, 1.25*small)
}

func BenchmarkLauncherForEachRank(b *testing.B) {
	for _, ranks := range []int{1000, 10_000, 100_000} {
		b.Run(fmt.Sprint(ranks), func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				r := manyPrograms(b, ranks)
				b.StartTimer()
				rehearse(b, r)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*ranks), "ns/rank")
		})
	}
}
