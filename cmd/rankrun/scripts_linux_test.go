package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// withFakeSSH puts an ssh in PATH that runs the shell here, and gives its own arguments to the ranks.
func withFakeSSH(r *trial) *trial {
	r.write("bin/ssh", "#!/bin/sh\nexec env -i PATH=\"$PATH\" TMPDIR=\"$TMPDIR\" GORACE=\"$GORACE\" TRIAL=\"$TRIAL\" SSH=\"$*\" /bin/sh\n")
	require.NoError(r.t, os.Chmod(filepath.Join(r.Dir, "bin/ssh"), 0o700))
	r.Env = append(r.Env, "PATH="+r.Dir+"/bin:"+filepath.Dir(r.Path)+":"+os.Getenv("PATH"))
	return r
}

func TestOptionsForSSHReachIt(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		env, flags []string
		want       []string
	}{
		{nil, []string{"-H", "a", "--mca", "plm_rsh_args", "-p 2222"}, []string{"-T -p 2222 a /bin/sh"}},
		{[]string{"OMPI_MCA_plm_rsh_args=-p 2222"}, []string{"-H", "a"}, []string{"-T -p 2222 a /bin/sh"}},
		{[]string{"PRTE_MCA_plm_ssh_args=-p 1"}, []string{"-H", "a", "--prtemca", "plm_ssh_args", "-p 2"}, []string{"-T -p 2 a /bin/sh"}},
		{[]string{"HYDRA_LAUNCHER_EXTRA_ARGS=-o A=1"}, []string{"-H", "a", "-enable-x"}, []string{"-T -o A=1 -X a /bin/sh"}},
		{[]string{"OMPI_MCA_plm_rsh_agent=absent : ssh -q"}, []string{"-H", "a"}, []string{"-q a /bin/sh"}},
		{[]string{"LSB_MCPU_HOSTS=a 1 b 1"}, nil, []string{"-T a /bin/sh", "-T b /bin/sh"}},
		{[]string{"SLURM_JOB_NODELIST=a"}, []string{"-launcher", "ssh"}, []string{"-T a /bin/sh"}},
		{nil, []string{"--hostfile", "hosts"}, []string{"-T -p 2222 a /bin/sh", "-T -p 23 me@b /bin/sh"}},
		{nil, []string{"--hostfile", "hosts", "--fan-out", "1"}, []string{"-T -p 2222 a /bin/sh", "-T -oBatchMode=yes -p 23 me@b /bin/sh"}},
	} {
		r := withFakeSSH(newTrial(t, append(c.flags, "printenv", "SSH")...))
		r.write("hosts", "a port=2222\nb user=me port=23\n")
		r.Env = append(r.Env, c.env...)
		assert.ElementsMatch(t, c.want, r.finish(0).lines(), "%q %q", c.env, c.flags)
		assert.Empty(t, r.stderr.String())
	}
}

func TestHydrasFlagsChooseTheVariablesThatOtherHostsGet(t *testing.T) {
	t.Parallel()
	for flags, want := range map[string]string{
		"-genvall": "[0] 1,2,", "-genvlist ONE": "[0] 1,,", "-envlist TWO": "[0] ,2,", "-genvnone": "[0] ,,", "-x ON*": "[0] 1,,",
	} {
		r := newTrial(t, slices.Concat(strings.Fields(flags), []string{"-prepend-rank", "-H", "a", "sh", "-c", "echo $ONE,$TWO,$SSH_TTY"})...)
		withFakeSSH(r)
		r.Env = append(r.Env, "ONE=1", "TWO=2", "SSH_TTY=here")
		assert.Equal(t, []string{want}, r.finish(0).lines(), flags)
	}
}

func TestAHostFileChoosesEachHostsInterface(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "-launcher", "fork", "-f", "hosts", "-l", "sh", "-c", "echo $RANKWIRE_IF_INCLUDE.")
	r.write("hosts", "a:2 ifhn=lo\nb ifhn=127.0.0.2\nc ifhn=c-ib\n")
	assert.ElementsMatch(t, []string{"[0] lo.", "[1] lo.", "[2] 127.0.0.2.", "[3] ."}, r.finish(0).lines())
	assert.Contains(t, r.stderr.String(), "host c: warning: ifhn=c-ib is neither an address nor an interface")
}

func TestEachRankSeesItsOwnGPUs(t *testing.T) {
	t.Parallel()
	const slurm = "SLURM_JOB_NODELIST=localhost CUDA_VISIBLE_DEVICES=4,5,6,7 "
	for line, want := range map[string]string{
		"-gpus-per-proc 2": "0,1 2,3 4,5",
		slurm + "-n 3":     "4,5,6,7 4,5,6,7 4,5,6,7",
		slurm + "SLURM_GPUS_PER_TASK=a100:1 -n 3":      "4 5 6",
		slurm + "SLURM_GPUS_PER_TASK=2 -n 3":           "4,5 6,7 4,5",
		slurm + "SLURM_NTASKS_PER_GPU=2 -n 3":          "4 4 5",
		slurm + "SLURM_GPU_BIND=map_gpu:3*2,0 -n 3":    "7 7 4",
		slurm + "SLURM_GPU_BIND=mask_gpu:0x3,0xc -n 3": "4,5 6,7 4,5",
	} {
		r := scripted(t, line+" -n 3 -l -launcher ssh printenv CUDA_VISIBLE_DEVICES")
		var got []string
		for _, line := range slices.Sorted(slices.Values(r.finish(0).lines())) {
			got = append(got, line[len("[0] "):])
		}
		assert.Equal(t, want, strings.Join(got, " "), line)
	}
}

func TestMPIEXECTIMEOUTEndsTheJob(t *testing.T) {
	t.Parallel()
	assert.Contains(t, scripted(t, "MPIEXEC_TIMEOUT=1 -n 1 sleep 3600").finish(124).stderr.String(), "timeout of 1s")
}

func TestSignalsThatAScriptIgnoresStayIgnored(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		r := start("-n", "2", "rank", "trap")
		// The shell outlives the signals to say how the job ended.
		script := `trap '' TSTP; nohup "$@" & trap '' INT QUIT HUP; : >started; wait $!`
		r.Path, r.Args = "/bin/sh", append([]string{"sh", "-c", script, "sh"}, r.Args...)
		r.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		output := r.follow()
		output.expect("ready", "ready")
		require.EventuallyWithT(t, func(t *assert.CollectT) { assert.FileExists(t, filepath.Join(r.Dir, "started")) }, patience, time.Millisecond)
		for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGQUIT, syscall.SIGHUP, syscall.SIGTSTP} {
			require.NoError(t, syscall.Kill(-r.Process.Pid, s))
		}
		for pid, name := range r.processes() {
			if name == "rankrun" {
				require.NoError(t, syscall.Kill(pid, harmlessSignal()))
			}
		}
		caught := "caught " + harmlessSignal().String()
		output.expect(caught, caught)
		r.finish(0)
	})
}

// saving starts a rank that ends, after SIGTERM, only when save is called.
func saving(r *trial) (output *transcript, save func()) {
	r.mkfifo("permit")
	output = r.follow()
	output.expect("ready")
	return output, func() {
		require.NoError(r.t, os.WriteFile(filepath.Join(r.Dir, "permit"), nil, 0o600))
		output.expect("saved")
	}
}

func TestRanksHaveTheirGraceEvenInsideAWrapper(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		// The wrapper dies at once, and its other child takes longer than the default grace.
		r := start("--grace", "1h", "-n", "1", "sh", "-c", `(trap 'sleep 2.2; echo late; exit' TERM; rank save permit & wait) & wait`)
		output, save := saving(r)
		require.NoError(t, r.Process.Signal(syscall.SIGTERM))
		output.expect("late")
		save()
		assert.Equal(t, "rankrun: the job was ended by signal 15 (SIGTERM)\n", r.finish(143).stderr.String())
	})
}

func TestRanksKeepTheirGraceWhenTheirAgentIsSignalledToo(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "--grace", "1h", "-n", "1", "rank", "save", "permit")
	output, save := saving(r)
	for pid, name := range r.processes() {
		if name == "rankwire-agent" {
			require.NoError(t, syscall.Kill(pid, syscall.SIGTERM))
		}
	}
	output.expect("saving")
	save()
	assert.Contains(t, r.finish(1).stderr.String(), "the agent received signal 15")
}

func TestRanksThatHadToBeKilledAreNamed(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		r := start("--grace", "0.2", "-n", "3", "sh", "-c", `[ $RANKWIRE_RANK = 1 ] && echo $$ >pid && echo ready && exit; trap '' TERM; echo ready; exec sleep 3600`)
		r.follow().expect("ready", "ready", "ready")
		ended := "/proc/" + strings.TrimSpace(string(must(os.ReadFile(filepath.Join(r.Dir, "pid")))))
		require.EventuallyWithT(t, func(t *assert.CollectT) { assert.NoDirExists(t, ended) }, patience, time.Millisecond)
		require.NoError(t, r.Process.Signal(syscall.SIGTERM))
		assert.Equal(t, "rankrun: had to kill ranks 0,2 after a grace of 200ms; --grace gives ranks more time to end\n"+
			"rankrun: the job was ended by signal 15 (SIGTERM)\n", r.finish(143).stderr.String())
	})
}

func TestASecondSignalCutsTheGraceShort(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "--grace", "1h", "-n", "1", "rank", "save", "permit")
	output, _ := saving(r)
	require.NoError(t, r.Process.Signal(syscall.SIGTERM))
	output.expect("saving")
	require.NoError(t, r.Process.Signal(syscall.SIGINT))
	assert.Contains(t, r.finish(143).stderr.String(), "had to kill rank 0 at the second signal")
}
