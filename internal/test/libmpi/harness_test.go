//go:build libmpi

// Package libmpi_test runs programs in C and Python on the C library. It needs mpicc.mpich and
// NPmpich2 from Debian, and in MPI4PY_PYTHON a Python whose mpi4py is built for MPICH.
package libmpi_test

import (
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/mpi"
)

var (
	rankrun, library, cRank string
	cHabits                 string
	python                  = os.Getenv("MPI4PY_PYTHON")
	goRank                  = []string{os.Args[0], "rank"}
)

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == "rank" {
		mpi.Main(func(world *mpi.Comm) error { return runRank(world, os.Args[2:]) })
		return
	}
	folder, err := os.MkdirTemp("", "libmpi")
	if err != nil || python == "" {
		log.Fatalf("MPI4PY_PYTHON must be set, and a temporary folder made: %v", err)
	}
	defer os.RemoveAll(folder)
	rankrun, library, cRank = filepath.Join(folder, "rankrun"), filepath.Join(folder, "libmpi.so.12"), filepath.Join(folder, "rank")
	cHabits = filepath.Join(folder, "habits")
	for _, build := range [][]string{
		{"go", "build", "-o", rankrun, "../../../cmd/rankrun"},
		{"go", "build", "-buildmode=c-shared", "-o", library, "../../../cmd/libmpi"},
		{"mpicc.mpich", "-pthread", "-o", cRank, "testdata/rank.c"},
		{"mpicc.mpich", "-pthread", "-o", cHabits, "testdata/habits.c"},
	} {
		if output, err := exec.Command(build[0], build[1:]...).CombinedOutput(); err != nil {
			log.Panicf("%v: %v\n%s", build, err, output)
		}
	}
	m.Run()
}

// job runs rankrun --libmpi, which must exit with a code, and returns all that it prints.
func job(t *testing.T, code int, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), rankrun, slices.Concat([]string{"--libmpi", "--timeout", "120"}, args)...)
	output, _ := cmd.CombinedOutput() // the exit code tells
	require.Equal(t, code, cmd.ProcessState.ExitCode(), "%s", output)
	return string(output)
}
