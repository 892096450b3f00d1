//go:build libmpi

package libmpi_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

// habit runs one of habits.c.
func habit(t *testing.T, code int, name string, flags ...string) string {
	t.Helper()
	return job(t, code, slices.Concat(flags, []string{"-n", "4", cHabits, name, filepath.Join(t.TempDir(), "file")})...)
}

func TestABlockMayBeShorterThanItsRoom(t *testing.T) {
	assert.Empty(t, habit(t, 0, "roomy"))
	assert.Empty(t, habit(t, 0, "roomy", "--btl", "cci-tcp", "-x", "RANKWIRE_IF_INCLUDE=lo"))
	assert.Regexp(t, "MPI_Scatterv: message truncated", habit(t, 1, "roomy", "--check"))
	assert.Regexp(t, "rank 3: MPI_Scatterv: message truncated", habit(t, 1, "cramped"))
}

func TestAnEmptyBlockHasNoType(t *testing.T) { assert.Empty(t, habit(t, 0, "pairs")) }

func TestACollectiveReadSeesWhatWasWrittenBeforeIt(t *testing.T) {
	assert.Empty(t, habit(t, 0, "late"))
}

func TestAHandlerOfSIGURGDoesNotSeeThoseOfGo(t *testing.T) { assert.Empty(t, habit(t, 0, "urgent")) }

func TestAHandlerMayAbortDuringACall(t *testing.T) {
	assert.NotContains(t, habit(t, 59, "aborts"), "goroutine")
}

func TestAnOpMayHaveAState(t *testing.T) { assert.Empty(t, habit(t, 0, "fortran")) }

func TestAnOpGetsADatatypeThatWasFreedEarly(t *testing.T) { assert.Empty(t, habit(t, 0, "freed")) }

func TestThreadsShareTheirFilePointer(t *testing.T) { assert.Empty(t, habit(t, 0, "appends")) }

func TestTheAttachedBufferMayBeAutomatic(t *testing.T) { assert.Empty(t, habit(t, 0, "automatic")) }
