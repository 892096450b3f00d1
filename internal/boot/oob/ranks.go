package oob

import (
	"slices"
	"strconv"
	"strings"
)

// Ranges writes sorted ranks as "0-3,7".
func Ranges(ranks []int) string {
	var words []string
	for len(ranks) > 0 {
		n := 1
		for n < len(ranks) && ranks[n] == ranks[0]+n {
			n++
		}
		word := strconv.Itoa(ranks[0])
		if n > 1 {
			word += "-" + strconv.Itoa(ranks[n-1])
		}
		words, ranks = append(words, word), ranks[n:]
	}
	return strings.Join(Abridge(words), ",")
}

// Ranks writes sorted ranks as "rank 2" or "ranks 0-3,7".
func Ranks(ranks []int) string {
	if len(ranks) == 1 {
		return "rank " + Ranges(ranks)
	}
	return "ranks " + Ranges(ranks)
}

// Abridge keeps the start and the end of a long list.
func Abridge(words []string) []string {
	const maxListed = 8
	if len(words) <= maxListed {
		return words
	}
	return slices.Concat(words[:maxListed-3], []string{"..."}, words[len(words)-2:])
}
