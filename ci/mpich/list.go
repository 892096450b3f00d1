package main

import (
	_ "embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// test is a line of a folder's list.
type test struct {
	folder, program string
	ranks           int
	args            []string
	limit           time.Duration
	large           bool // it needs gigabytes
	mustFail        bool
}

func (t test) name() string { return t.folder + "/" + t.program }

func (t test) String() string {
	return strings.Join(append([]string{t.name(), strconv.Itoa(t.ranks)}, t.args...), " ")
}

// readLists leaves out lines that differ only in MPICH's own settings.
func readLists(suite, folder string) (tests []test, err error) {
	for _, list := range []string{"testlist", "testlist.dtp"} {
		text, err := os.ReadFile(filepath.Join(suite, folder, list))
		if err != nil && (list == "testlist" || !errors.Is(err, fs.ErrNotExist)) {
			return nil, err
		}
		for line := range strings.Lines(string(text)) {
			line, _, _ = strings.Cut(line, "#")
			if words := strings.Fields(line); len(words) > 1 {
				t := parseTest(folder, words)
				if !slices.ContainsFunc(tests, func(old test) bool { return old.String() == t.String() }) {
					tests = append(tests, t)
				}
			}
		}
	}
	return tests, nil
}

func parseTest(folder string, words []string) test {
	t := test{folder: folder, program: words[0], limit: 3 * time.Minute} // the suite's default
	t.ranks, _ = strconv.Atoi(words[1])                                  // rankrun refuses a 0
	for _, word := range words[2:] {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "arg":
			t.args = append(t.args, value)
		case "timeLimit":
			t.limit, _ = time.ParseDuration(value + "s")
		case "mem":
			t.large = true
		case "resultTest":
			t.mustFail = true
		}
	}
	return t
}

//go:embed excluded.txt
var excludedText string

// isExcluded looks for a test's name, or one of its arguments, in excluded.txt.
func isExcluded(t test) bool {
	names := func(word string) bool { return word == t.name() || slices.Contains(t.args, word) }
	for line := range strings.Lines(excludedText) {
		if !strings.HasPrefix(line, "#") && slices.ContainsFunc(strings.Fields(line), names) {
			return true
		}
	}
	return false
}
