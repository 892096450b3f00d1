//go:build libmpi

package libmpi_test

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheBenchmarksOfMpi4pyRun(t *testing.T) {
	for args, want := range map[string]string{
		"mpi4py.bench helloworld":                     "I am process 1 of 2",
		"mpi4py.bench ringtest -l 100":                "time for 100 loops",
		"mpi4py.bench pingpong -l 10 -n 1048576":      "\n   1048576 ",
		"mpi4py.bench pingpong -l 10 -n 64 -p":        "\n        64 ",
		"mpi4py.futures -m mpi4py.bench futures -n 2": "Tasks/s",
	} {
		assert.Contains(t, job(t, 0, slices.Concat([]string{"-n", "2", python, "-m"}, strings.Fields(args))...), want)
	}
	assert.Regexp(t, "^Rankwire ", job(t, 0, "-n", "1", python, "-c", "from mpi4py import MPI; print(MPI.Get_library_version())"))
}

func TestNetPIPEFindsItsDataWhole(t *testing.T) {
	output := job(t, 0, "--stats", "-n", "2", "NPmpich2", "-i", "-n", "5", "-u", "4000000", "-o", filepath.Join(t.TempDir(), "out"))
	assert.Regexp(t, `3145729 bytes .* Integrity check passed(?s:.*)MPI_Send +\d+`, output)
}

// symbols returns the names of MPI that a file defines, or else those that it needs.
func symbols(t *testing.T, path string, defined bool) (names []string) {
	t.Helper()
	file, err := elf.Open(path)
	require.NoError(t, err)
	defer file.Close()
	for _, s := range must(file.DynamicSymbols()) {
		if regexp.MustCompile(`^P?MPI_`).MatchString(s.Name) && (s.Section != elf.SHN_UNDEF) == defined {
			names = append(names, s.Name)
		}
	}
	return names
}

func TestEverySymbolThatMpi4pyBindsExists(t *testing.T) {
	module := must(exec.Command(python, "-c", "import importlib.util as u; print(u.find_spec('mpi4py.MPI').origin, end='')").Output())
	needed := symbols(t, string(module), false)
	assert.Greater(t, len(needed), 300)
	assert.Subset(t, symbols(t, library, true), needed)
}

func TestEveryMissingCallRaisesWithItsName(t *testing.T) {
	args, want := []string{"-n", "1", cRank, "missing"}, ""
	for line := range strings.Lines(string(must(os.ReadFile("../../../cmd/libmpi/internal/binding/missing.txt")))) {
		if name := "MPI_" + strings.Fields(line)[0]; line[0] != '#' {
			args, want = append(args, name), want+fmt.Sprintf("44 %s: unsupported operation: Rankwire does not have this call\n", name)
		}
	}
	assert.Equal(t, want, job(t, 0, args...))
}
