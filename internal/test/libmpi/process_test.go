//go:build libmpi

package libmpi_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHandlersOfSignalsRunDuringCalls(t *testing.T) {
	assert.Empty(t, job(t, 0, "-n", "2", cRank, "signals"))
}

func TestThreadsCallAtOnce(t *testing.T) {
	assert.Empty(t, job(t, 0, "-n", "2", cRank, "threads"))
}

func TestAForkedChildIsRefusedAndItsParentGoesOn(t *testing.T) {
	assert.Contains(t, job(t, 0, "-n", "2", cRank, "forks"), "MPI_Barrier: Rankwire cannot be used in a process that has forked")
}

func TestACallBeforeInitIsNamed(t *testing.T) {
	assert.Contains(t, job(t, 1, "-n", "1", cRank, "early"), "MPI_Barrier: other error: it is called before MPI_Init")
}

func TestInitSeesWhatTheProgramHasSet(t *testing.T) {
	assert.Regexp(t, "MPI_Init_thread: .*RANKWIRE_BTL.*pigeon", job(t, 1, "-n", "1", cRank, "setenv"))
}

func TestMistakesAreNamedWithTheirClass(t *testing.T) {
	assert.Equal(t, `6 MPI_Send: invalid rank: it is 5, and must be from 0 to 0
2 MPI_Send: invalid count: the count is -1, and must not be negative
1 MPI_Send: invalid buffer: the buffer is null, or MPI_IN_PLACE where that has no meaning
3 MPI_Send: invalid datatype: it is not committed
5 MPI_Barrier: invalid communicator: its handle is null
9 MPI_Allreduce: invalid op: BitAnd does not apply to MPI_FLOAT here
14 MPI_Sendrecv: message truncated: 8 bytes came from rank 0 with tag 4 for a buffer of 4
1 MPI_Bsend: invalid buffer: the message needs 100 bytes, and 0 of the attached 0 are free
37 MPI_File_open: no such file: open /no/such: no such file or directory
77 MPI_Type_create_hvector: value too large: 1073741823 times 1099511627776 is more than any memory or file has
3 MPI_Accumulate: invalid datatype: the origin is not made of MPI_INT, as the target is
3 MPI_Accumulate: invalid datatype: the origin is not made of MPI_DOUBLE_INT, as the target is
55 MPI_Put: access outside the window: the displacement is 2305843009213693952
`, job(t, 0, "-n", "1", cRank, "mistakes"))
}

func TestAWrapperPassesTheLibraryOn(t *testing.T) {
	wrapped := []string{"sh", "-c", `"$@"; exit`, "sh"}
	args := append(append([]string{"-n", "1"}, append(wrapped, goRank...)...), "mixed", ":", "-n", "1")
	assert.Empty(t, job(t, 0, append(append(args, wrapped...), cRank, "mixed")...))
}

func TestTheLibraryMayHaveAnyPath(t *testing.T) {
	odd := filepath.Join(t.TempDir(), "my: $LIB")
	require.NoError(t, os.Symlink(library, odd))
	assert.Contains(t, job(t, 1, "--libmpi-file", odd, "-n", "1", cRank, "early"), "it is called before MPI_Init")
	assert.Contains(t, job(t, 1, "--libmpi-file", cRank, "-n", "1", cRank, "early"), "is another file). Build it with: go build")
}
