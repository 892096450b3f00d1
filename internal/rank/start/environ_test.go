package start

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/boot/pmix"
)

func variables(text string) environ {
	values := map[string]string{}
	for entry := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	return func(name string) string { return values[name] }
}

const (
	torch = " RANK=1 WORLD_SIZE=4 MASTER_ADDR=head "
	ours  = " RANKWIRE_COORDINATOR=a:7 RANKWIRE_SIZE=3 RANKWIRE_SECRET=s "
)

func TestTheWayToStartFollowsFromTheEnvironment(t *testing.T) {
	at := func(address string, rank, size int) choice {
		return choice{way: byCoordinator, place: Place{address, "s", rank, size}}
	}
	for text, want := range map[string]choice{
		"":                                   {},
		"RANKWIRE_SECRET=s":                  {},
		"SLURM_NTASKS=8 SLURM_PROCID=0":      {},
		"SLURM_STEP_NUM_TASKS=1":             {},
		"RANK=0 WORLD_SIZE=1 MASTER_ADDR=a":  {},
		"PMI_FD=3 PMIX_RANK=0":               {way: byPMI},
		"PMI_FD=3 RANKWIRE_SECRET=s" + torch: {way: byPMI},
		"PMIX_RANK=0":                        {way: byPMIx},
		ours + "RANKWIRE_RANK=2 PMI_FD=3":    at("a:7", 2, 3),
		ours + "JOB_COMPLETION_INDEX=1":      at("a:7", 1, 3),
		torch + "RANKWIRE_SECRET=s":          at("head:29501", 1, 4),
		torch + ours:                         at("a:7", 1, 3),
		"PMI_CLAIMED_BY=1 PMIX_RANK=0":       {}, // the child of a rank
		"PMI_CLAIMED_BY=1 RANKWIRE_SECRET=s TORCHELASTIC_RUN_ID=x" + torch:                    {},
		torch + "RANKWIRE_SECRET=s MASTER_ADDR=fd00::1 MASTER_PORT=80 JOB_COMPLETION_INDEX=0": at("[fd00::1]:81", 1, 4),
		torch + "RANKWIRE_SECRET=s TORCHELASTIC_RUN_ID=x PMI_FD=3 SLURM_STEP_NUM_TASKS=2":     at("head:29501", 1, 4),
	} {
		got, err := choose(variables(text), "2")
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestOneOfManyThatHasNoSecretIsWarned(t *testing.T) {
	for _, text := range []string{torch, "JOB_COMPLETION_INDEX=0", "RANKWIRE_RANK=0 RANKWIRE_SIZE=2"} {
		got, err := choose(variables(text), "2")
		require.NoError(t, err)
		assert.Equal(t, alone, got.way)
		assert.Regexp(t, "runs alone.*set RANKWIRE_SECRET", got.warning)
	}
}

func TestAnEnvironmentThatLeadsNowhereIsRefusedWithTheFix(t *testing.T) {
	for text, want := range map[string]string{
		"SLURM_STEP_NUM_TASKS=2":                        "use srun --mpi=pmi2",
		"OMPI_COMM_WORLD_SIZE=2":                        "Open MPI's mpirun as one of 2 tasks",
		"PMI_SIZE=3":                                    "one of 3 tasks",
		"PMI_PORT=localhost:1":                          "drop -pmi-port",
		"PMI_CLAIMED_BY=2":                              "already joined",
		"RANKWIRE_COORDINATOR=a:7":                      "set RANKWIRE_RANK; set RANKWIRE_SIZE; set RANKWIRE_SECRET or",
		"JOB_COMPLETION_INDEX=0 RANKWIRE_SECRET=s":      "set RANKWIRE_COORDINATOR to HOST:PORT of rank 0; set RANKWIRE_SIZE",
		ours + "RANKWIRE_RANK=$(INDEX)":                 `RANKWIRE_RANK="$(INDEX)": want a whole number`,
		ours + "RANKWIRE_RANK=0 RANKWIRE_SECRET_FILE=f": "and not both",
		torch + "RANKWIRE_SECRET_FILE=/absent":          "RANKWIRE_SECRET_FILE: open /absent",
		torch + "RANKWIRE_SECRET=s MASTER_PORT=x":       `MASTER_PORT="x": want a port`,
	} {
		_, err := choose(variables(text), "2")
		assert.ErrorContains(t, err, want, text)
	}
}

func TestUnderPMIxAProgramWithoutTheTagNamesIt(t *testing.T) {
	for _, text := range []string{"", "OMPI_COMM_WORLD_SIZE=2", "SLURM_STEP_NUM_TASKS=2"} {
		assert.ErrorContains(t, unreachable(variables(text), pmix.ErrNotBuilt), "-tags pmix")
	}
	assert.NoError(t, unreachable(variables("OMPI_COMM_WORLD_SIZE=1"), pmix.ErrNotBuilt))
}

func TestASecretFileMayBeSavedByAnyEditor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	read := func(text string) (string, error) {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return environ(func(name string) string { return map[string]string{"RANKWIRE_SECRET_FILE": path}[name] }).secret()
	}
	for _, text := range []string{"a b", "a b\n", "\ufeffa b \r\n\r\n"} {
		secret, err := read(text)
		require.NoError(t, err)
		assert.Equal(t, "a b", secret)
	}
	_, err := read(strings.Repeat("x", maxSecret+1))
	assert.ErrorContains(t, err, "longer than the limit")
}
