package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/launch/job"
)

func TestTheCommandLineWinsOverVariablesAndTheyOverFiles(t *testing.T) {
	home := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(home, ".openmpi"), 0o700))
	text := "# mine\r\nbtl_tcp_if_include = \"ib0\"\r\nodls_base_sigkill_timeout=9\r\nplm_rsh_args = -4\r\n"
	require.NoError(t, os.WriteFile(filepath.Join(home, ".openmpi", "mca-params.conf"), []byte(text), 0o600))
	c := mustParse(t, "--timeout 1:30 --grace 5 app", "HOME="+home, "MPIEXEC_TIMEOUT=7", "OMPI_MCA_plm_rsh_args=-6",
		"OMPI_MCA_btl=tcp,self", "RANKWIRE_BTL=shm", "OMPI_MCA_mca_base_env_list=A;B=2", "A=1")
	assert.Equal(t, 90*time.Second, c.spec.Timeout)
	assert.Equal(t, 5*time.Second, c.spec.Grace)
	assert.Equal(t, []string{"-6"}, c.spec.SSHOptions)
	assert.Equal(t, []string{"A=1", "B=2", "RANKWIRE_IF_INCLUDE=ib0"}, c.spec.Env)
}

func TestAVariableThatIsNotHeededGetsAWarningWithWhatToUse(t *testing.T) {
	for entry, want := range map[string]string{
		"OMPI_MCA_rmaps_base_mapping_policy=node:frob": `OMPI_MCA_rmaps_base_mapping_policy="node:frob" is ignored: want slot`,
		"OMPI_MCA_hwloc_base_mem_alloc_policy=local":   "numactl",
		"PRTE_MCA_ras_base_launch_orted_on_hn=1":       "-H and --hostfile name hosts",
		"OMPI_MCA_mca_base_param_files=site.conf":      "give parameters with --mca",
		"I_MPI_PIN_DOMAIN=socket":                      "use --bind-to",
		"MPIEXEC_TIMEOUT=soon":                         "want seconds",
		"MPIEXEC_PORT_RANGE=1:2":                       "ip_local_port_range",
		"HYDRA_MEMBIND=nexttouch":                      "numactl",
		"SLURM_DISTRIBUTION=plane":                     "-ppn N",
		"SLURM_CPU_BIND=cores":                         "use --bind-to",
		"SLURM_GPU_BIND=closest":                       "want none, per_task",
		"SLURM_HET_SIZE=2":                             "only the first component",
		"LSB_PJL_TASK_GEOMETRY={(0,1)}":                "--rankfile",
	} {
		c := mustParse(t, "app", "SLURM_JOB_NODELIST=a", entry)
		require.Len(t, c.warnings, 1, entry)
		assert.Contains(t, c.warnings[0], want)
		assert.Equal(t, mustParse(t, "app").spec, c.spec, entry)
	}
}

func TestWhatSitesSetForEveryJobGetsNoWarning(t *testing.T) {
	c := mustParse(t, "app", "SLURM_JOB_NODELIST=a", "HYDRA_BOOTSTRAP=slurm", "HYDRA_LAUNCHER_EXTRA_ARGS=--external-launcher",
		"OMPI_MCA_plm_slurm_args=--external-launcher", "OMPI_MCA_opal_cuda_support=0", "OMPI_MCA_btl=^openib", "OMPI_MCA_pml=ucx",
		"OMPI_MCA_rmaps_base_oversubscribe=1", "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe", "HYDRA_FULL_ERROR=1")
	assert.Empty(t, c.warnings)
	assert.Empty(t, c.spec.SrunOptions)
	assert.False(t, c.spec.AvoidSrun)
	assert.Empty(t, job.Getenv(c.spec.Env, "RANKWIRE_BTL"))
}

func TestFlagsForCPUsThatOverruleEachOtherGetAWarning(t *testing.T) {
	for line, want := range map[string]string{
		"--cpu-list 0,1 --bind-to none":  "not kept to the listed CPUs",
		"--cpu-list 0,1 --map-by socket": "not mapped or bound by sockets",
		"--rankfile r --bind-to numa":    "not mapped or bound by sockets",
		"--rankfile r --cpu-list 0,1":    "in favour of the rankfile",
	} {
		c := mustParse(t, line+" app")
		require.Len(t, c.warnings, 1, line)
		assert.Contains(t, c.warnings[0], want)
	}
}

func TestProgramsThatAskForDifferentMappingsGetAWarning(t *testing.T) {
	c := mustParse(t, "--bind-to core a : --bind-to none b")
	require.Len(t, c.warnings, 1)
	assert.Contains(t, c.warnings[0], "the binding applies to the whole job")
}
