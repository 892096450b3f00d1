package hostlist

import (
	"fmt"
	"strconv"
	"strings"
)

var errTooMany = fmt.Errorf("the list has more than the limit of %d hosts", MaxHosts)

// splitList splits at the commas outside brackets.
func splitList(text string) []string {
	inside := false
	var entries []string
	start := 0
	for i, r := range text {
		switch {
		case r == '[' || r == ']':
			inside = r == '['
		case r == ',' && !inside:
			entries, start = append(entries, text[start:i]), i+1
		}
	}
	return append(entries, text[start:])
}

// expand returns the checked names that a pattern such as "rack[1-2]n[001-003,07]" stands for.
func expand(pattern string) ([]string, error) {
	names := []string{""}
	for rest := pattern; rest != ""; {
		literal, after, ranged := strings.Cut(rest, "[")
		numbers := []string{""}
		rest = ""
		if ranged {
			ranges, after, closed := strings.Cut(after, "]")
			if !closed {
				return nil, fmt.Errorf(`host %.80q: "[" is not closed`, pattern)
			}
			var err error
			if numbers, err = expandRanges(ranges, MaxHosts/len(names)); err != nil {
				return nil, fmt.Errorf("host %.80q: %w", pattern, err)
			}
			rest = after
		}
		if start := names[0] + literal; len(start) > maxName {
			return nil, checkName(start)
		}
		longer := make([]string, 0, len(names)*len(numbers))
		for _, name := range names {
			for _, number := range numbers {
				longer = append(longer, name+literal+number)
			}
		}
		names = longer
	}
	for _, name := range names {
		if err := checkName(name); err != nil {
			return nil, err
		}
	}
	return names, nil
}

// expandRanges reads "001-003,07". The first number of a range sets its width.
func expandRanges(text string, most int) ([]string, error) {
	var numbers []string
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		from, to, ranged := strings.Cut(item, "-")
		if !ranged {
			to = from
		}
		first, err1 := strconv.ParseUint(from, 10, 63)
		last, err2 := strconv.ParseUint(to, 10, 63)
		if err1 != nil || err2 != nil || first > last || len(from) > maxName {
			return nil, fmt.Errorf("%.40q is not a number or a rising range, such as 01-16", item)
		}
		if last-first >= uint64(most-len(numbers)) {
			return nil, errTooMany
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(from), n))
		}
	}
	return numbers, nil
}
