package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheGeneratedFilesAreUpToDate(t *testing.T) {
	files, err := generate("../binding")
	require.NoError(t, err)
	for path, want := range files {
		got, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, string(want), string(got), "run go generate ./cmd/libmpi/...")
	}
}

func TestTheManualListsJustTheMissingCalls(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/libmpi.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(manual), "## What is missing")
	section, _, _ = strings.Cut(section, "\n## ")
	var patterns []string
	for _, row := range regexp.MustCompile(`(?m)^\|.*`).FindAllString(section, -1) {
		for _, match := range regexp.MustCompile("`MPI_([\\w*]+)`").FindAllStringSubmatch(row, -1) {
			patterns = append(patterns, strings.ReplaceAll(match[1], "*", ".*"))
		}
	}
	listed := regexp.MustCompile("^(" + strings.Join(patterns, "|") + ")(_c)?$")
	calls, err := readCalls("../binding")
	require.NoError(t, err)
	for _, k := range calls {
		assert.Equal(t, k.body == "", listed.MatchString(k.name), k.name)
	}
}
