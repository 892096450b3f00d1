package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/rankwire/rankwire/internal/boot/oob"
)

// stats are the totals of all ranks.
type stats struct {
	oob.Totals
	ranks map[int]bool
}

func newStats() stats { return stats{oob.NewTotals(), map[int]bool{}} }

func (s *stats) add(rank int, t oob.Totals) {
	s.ranks[rank] = true
	s.Add(t)
}

func (s *stats) String() string { return Tables(slices.Sorted(maps.Keys(s.ranks)), s.Totals) }

// Tables puts the totals of some ranks into words.
func Tables(ranks []int, s oob.Totals) string {
	calls := [][]string{{"CALL", "COUNT", "TIME", "SHARE", "MEAN", "LONGEST"}}
	for _, name := range slices.SortedFunc(maps.Keys(s.Calls), func(a, b string) int {
		return cmp.Or(cmp.Compare(s.Calls[b].Time, s.Calls[a].Time), cmp.Compare(a, b))
	}) {
		c := s.Calls[name]
		calls = append(calls, []string{
			name, strconv.Itoa(c.Count), rounded(c.Time), fmt.Sprintf("%.1f%%", 100*c.Time.Seconds()/s.Elapsed.Seconds()),
			rounded(c.Time / time.Duration(max(c.Count, 1))), rounded(c.Longest),
		})
	}
	traffic := [][]string{{"TRANSPORT", "PROTOCOL", "MESSAGES", "BYTES"}}
	for _, path := range s.Paths() {
		t := s.Traffic[path]
		traffic = append(traffic, []string{path.Transport, path.Protocol, strconv.Itoa(t.Messages), strconv.Itoa(t.Bytes)})
	}
	failures := ""
	for _, transport := range slices.Sorted(maps.Keys(s.RDMAErrors)) {
		failures += fmt.Sprintf("\n\n  RDMA errors on %s, whose data went in fragments instead: %d", transport, s.RDMAErrors[transport])
	}
	return fmt.Sprintf("statistics of %s, over %s in all\n%s\n\n%s%s",
		oob.Ranks(ranks), rounded(s.Elapsed), table(calls), table(traffic), failures)
}

// rounded keeps three digits.
func rounded(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}
