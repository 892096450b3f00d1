package chaos

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rankwire/rankwire/internal/test/jobtest"
	"github.com/rankwire/rankwire/mpi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var soakTime = flag.Duration("soak", 2*time.Second, "how long the soak lasts, shared among the transports")

func TestProcessesSoakWithFlatResources(t *testing.T) {
	each := *soakTime / time.Duration(len(transports()))
	for _, transport := range transports() {
		t.Run(transport, func(t *testing.T) {
			flags := onThisHost(3, transport, "-x", "GOGC=1", "--timeout", (each + time.Minute).String())
			job := jobtest.Run(t, flags, "soak", strconv.Itoa(int(each)))
			assert.Empty(t, job.Stderr)
			t.Log("\n" + job.Stdout)
		})
	}
}

// gauge is a resource, read whenever a rank is idle.
type gauge struct {
	name string
	// slack is for pools that have yet to meet their largest load, and goroutines on their way out.
	slack    int
	read     func(r *rank) int
	readings []int
}

// soak runs in epochs. In each, goroutines do every kind of work at once.
func soak(r *rank) {
	const minEpochs = 4
	end := time.Now().Add(time.Duration(r.number()))
	gauges := newGauges(8<<10, 48<<10)
	comms := make([]*mpi.Comm, 2*len(works()))
	for i := range comms {
		var err error
		comms[i], err = r.Dup()
		r.must(err)
	}
	epoch := 0
	for more := true; more; epoch++ {
		var all sync.WaitGroup
		for i, c := range comms {
			all.Go(func() { r.must(works()[i%len(works())](r, c, epoch*len(comms)+i)) })
		}
		all.Wait()
		var err error
		more, err = mpi.AllreduceValue(r.Comm, epoch+1 < minEpochs || time.Now().Before(end), mpi.LogicalOr)
		r.must(err)
		gauges.read(r)
	}
	gauges.requireFlat(r)
}

type gauges []gauge

func newGauges(heapSlack, residentSlack int) gauges {
	return gauges{
		{name: "heap KiB", slack: heapSlack, read: liveHeap},
		{name: "resident KiB", slack: residentSlack, read: resident},
		{name: "mappings", slack: 2, read: sharedMappings},
		{name: "descriptors", slack: 2, read: descriptors},
		{name: "goroutines", slack: 2, read: func(*rank) int { return runtime.NumGoroutine() }},
	}
}

func (all gauges) read(r *rank) {
	for i := range all {
		all[i].readings = append(all[i].readings, all[i].read(r))
	}
}

// requireFlat lets the first quarter warm up. A leak raises even the lowest readings of the last.
func (all gauges) requireFlat(r *rank) {
	epochs := len(all[0].readings)
	report := fmt.Sprintf("rank %d, %d epochs", r.Rank(), epochs)
	for _, g := range all {
		early, late := slices.Min(g.readings[epochs/4:epochs/2]), slices.Min(g.readings[epochs*3/4:])
		require.LessOrEqual(r, late, early+g.slack, "%s grew", g.name)
		report += fmt.Sprintf("; %s %d → %d", g.name, early, late)
	}
	fmt.Println(report)
}

func liveHeap(*rank) int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc >> 10)
}

func (r *rank) proc(name string) string {
	text, err := os.ReadFile("/proc/self/" + name)
	r.must(err)
	return string(text)
}

func resident(r *rank) int {
	var size, pages int
	r.must(second(fmt.Sscan(r.proc("statm"), &size, &pages)))
	return pages * os.Getpagesize() >> 10
}

func sharedMappings(r *rank) int { return strings.Count(r.proc("maps"), "memfd:") }

func descriptors(r *rank) int {
	entries, err := os.ReadDir("/proc/self/fd")
	r.must(err)
	return len(entries)
}
