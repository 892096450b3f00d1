package coll

import "weak"

// scratch is the memory that a schedule needs beside the caller's.
type scratch struct {
	arena *arena
	large weak.Pointer[arena] // between schedules, so that the collector may take it
	used  int                 // of the arena
	total int                 // taken for this schedule, from arenas that were outgrown too
	reuse []byte
	ints  []int
}

type arena struct{ bytes []byte }

const (
	maxIdleScratch = 1 << 20
	scratchAlign   = 64
)

// Take returns n bytes, of any content, that last as long as the schedule.
func (s *scratch) Take(n int) []byte {
	if n == 0 {
		return nil
	}
	padded := (n + scratchAlign - 1) &^ (scratchAlign - 1)
	s.total += padded
	if s.arena == nil || s.used+padded > len(s.arena.bytes) {
		// Room for all that was taken so far means that the same schedule will fit next time.
		if a := s.large.Value(); a != nil && a != s.arena && len(a.bytes) >= s.total {
			s.arena = a
		} else {
			s.arena = &arena{make([]byte, s.total)}
		}
		s.used = s.total - padded
	}
	s.used += padded
	return s.arena.bytes[s.used-padded:][:n:n]
}

// spare returns n bytes that the next call of spare may return again.
func (s *scratch) spare(n int) []byte {
	if n > len(s.reuse) {
		s.reuse = s.Take(n)
	}
	return s.reuse[:n]
}

func (s *scratch) reset() {
	s.ints = s.ints[:0]
	if s.total == 0 {
		return
	}
	if len(s.arena.bytes) > maxIdleScratch {
		s.large, s.arena = weak.Make(s.arena), nil
	}
	s.used, s.total, s.reuse = 0, 0, nil
}

// blocks is a buffer cut into one block for each member of a team.
type blocks struct {
	data    []byte
	size    int   // of every block, unless there are offsets
	offsets []int // of each block, and of the end
	first   int   // the block that data starts with
}

func (s *blocks) span(from, to int) []byte {
	if s.offsets == nil {
		return s.data[(from-s.first)*s.size : (to-s.first)*s.size]
	}
	return s.data[s.offsets[from-s.first]:s.offsets[to-s.first]]
}

func (s *blocks) at(i int) []byte { return s.span(i, i+1) }

// cut makes n blocks of data, given the offset at which each ends.
func (s *scratch) cut(data []byte, n int, end func(i int) int) blocks {
	start := len(s.ints)
	s.ints = append(s.ints, 0)
	for i := range n {
		s.ints = append(s.ints, end(i))
	}
	return blocks{data: data, offsets: s.ints[start:]}
}

// counted cuts data into blocks of so many elements.
func (b *Builder) counted(data []byte, counts []int) blocks {
	end := 0
	return b.cut(data, len(counts), func(i int) int {
		end += counts[i] * int(b.Elem)
		return end
	})
}

// shares cuts data as evenly as whole units allow.
func (b *Builder) shares(data []byte, unit int) blocks {
	n, count := b.team.n, len(data)/max(unit, 1)
	return b.cut(data, n, func(i int) int { return (count/n*(i+1) + min(i+1, count%n)) * unit })
}
