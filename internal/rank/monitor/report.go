package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/rankwire/rankwire/internal/boot/oob"
)

// A report must fit a screen or two, however large the job.
const (
	maxRows   = 40
	maxNotes  = 12
	maxCycles = 4
)

// row is a need, and the ranks that have it.
type row struct {
	oob.Need
	ranks      []int
	peers      [][]int // of each of the ranks
	goroutines int
}

// describe writes the table of a report, and the remarks below it.
func describe(states map[int]*oob.State, absent map[int]string) string {
	rows := group(states, absent)
	lines := [][]string{{"RANKS", "CALL", "WAITS FOR", "TAG", "WHERE"}}
	for _, r := range rows[:min(len(rows), maxRows)] {
		call := r.Call
		if r.goroutines > len(r.ranks) {
			call += fmt.Sprintf(" (%d goroutines)", r.goroutines)
		}
		lines = append(lines, []string{
			oob.Ranges(r.ranks), cmp.Or(call, "-"), strings.Replace(r.For, oob.Who, r.who(), 1), cmp.Or(r.Tag, "-"), cmp.Or(r.Place, "-"),
		})
	}
	remarks := slices.Concat(leftOut(len(rows)-maxRows, "rows"), cycles(states), notes(states))
	return strings.Join(append([]string{table(lines)}, remarks...), "\n  ")
}

func leftOut(n int, what string) []string {
	if n <= 0 {
		return nil
	}
	return []string{fmt.Sprintf("(%d more %s are left out)", n, what)}
}

// table aligns and indents cells.
func table(lines [][]string) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, cells := range lines {
		fmt.Fprintln(w, "  "+strings.Join(cells, "\t"))
	}
	w.Flush()
	return strings.TrimSuffix(b.String(), "\n")
}

// group returns the rows in the order of their first ranks.
func group(states map[int]*oob.State, absent map[int]string) []*row {
	var rows []*row
	index := map[oob.Need]*row{}
	ranks := slices.AppendSeq(slices.Collect(maps.Keys(states)), maps.Keys(absent))
	slices.Sort(ranks)
	for _, rank := range ranks {
		for _, w := range waits(states[rank], absent[rank]) {
			r := index[w.Need]
			if r == nil {
				r = &row{Need: w.Need}
				index[w.Need], rows = r, append(rows, r)
			}
			r.ranks, r.peers, r.goroutines = append(r.ranks, rank), append(r.peers, w.Peers), r.goroutines+w.Goroutines
		}
	}
	return rows
}

// waits gives every rank at least one row.
func waits(s *oob.State, absence string) []oob.Wait {
	var need oob.Need
	switch {
	case s == nil:
		need.For = "(" + absence + ")"
	case len(s.Waits) > 0:
		return s.Waits
	case s.Phase == oob.Starting:
		need.Call, need.For = "Init", "all ranks to call Init"
	case s.Phase == oob.Leaving:
		need.Call, need.For = "Close", "all ranks to call Close"
	default:
		need.For = "(running)"
	}
	return []oob.Wait{{Need: need}}
}

func (r *row) who() string {
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.peers...))))
	if r.Collective {
		// Those in the same call only pass the delay on.
		outside := slices.DeleteFunc(slices.Clone(all), func(rank int) bool {
			_, inside := slices.BinarySearch(r.ranks, rank)
			return inside
		})
		if len(outside) > 0 {
			all = outside
		}
	}
	oneEach := !slices.ContainsFunc(r.peers, func(peers []int) bool { return len(peers) != 1 })
	if len(all) > 1 && oneEach && !r.Collective {
		return "ranks " + strings.Join(oob.Abridge(numbers(slices.Concat(r.peers...))), ", ") + " in turn"
	}
	return oob.Ranks(all)
}

func numbers(ranks []int) []string {
	words := make([]string, len(ranks))
	for i, rank := range ranks {
		words[i] = strconv.Itoa(rank)
	}
	return words
}

// cycles finds rings of ranks that wait for each other, which share no rank.
func cycles(states map[int]*oob.State) []string {
	var found []string
	var path []int
	place, seen := map[int]int{}, map[int]bool{}
	var visit func(rank int)
	visit = func(rank int) {
		if start, onPath := place[rank]; onPath {
			ring := append(slices.Clone(path[start:]), rank)
			if !slices.ContainsFunc(ring, func(rank int) bool { _, free := place[rank]; return !free }) {
				found = append(found, "cycle: rank "+strings.Join(oob.Abridge(numbers(ring)), " -> "))
				for _, rank := range ring {
					delete(place, rank)
				}
			}
		}
		if seen[rank] || states[rank] == nil {
			return
		}
		seen[rank], place[rank], path = true, len(path), append(path, rank)
		for _, w := range states[rank].Waits {
			for _, peer := range w.Peers {
				visit(peer)
			}
		}
		delete(place, rank)
		path = path[:len(path)-1]
	}
	for _, rank := range slices.Sorted(maps.Keys(states)) {
		visit(rank)
	}
	return append(found[:min(len(found), maxCycles):min(len(found), maxCycles)], leftOut(len(found)-maxCycles, "cycles")...)
}

func notes(states map[int]*oob.State) []string {
	var texts []string
	ranks := map[string][]int{}
	for _, rank := range slices.Sorted(maps.Keys(states)) {
		for _, text := range states[rank].Notes {
			if ranks[text] == nil {
				texts = append(texts, text)
			}
			ranks[text] = append(ranks[text], rank)
		}
	}
	var lines []string
	for _, text := range texts[:min(len(texts), maxNotes)] {
		lines = append(lines, oob.Ranks(ranks[text])+": "+text)
	}
	return append(lines, leftOut(len(texts)-maxNotes, "remarks")...)
}
