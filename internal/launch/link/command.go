//go:build unix

package link

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/job"
	"github.com/rankwire/rankwire/internal/launch/proctree"
)

// command returns an agent on this host, or a command that connects to a shell on another.
func (s *Starter) command(t control.Target) (*exec.Cmd, error) {
	switch t.Route {
	case control.Direct:
		self, err := proctree.Executable()
		if err != nil {
			return nil, err
		}
		// In a session of its own, the agent is spared what is sent to rankrun's process group.
		cmd := &exec.Cmd{Path: self, Args: []string{"rankwire-agent", control.AgentFlag, t.Role}, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
		if t.Role == control.Local {
			cmd.ExtraFiles = []*os.File{os.Stdin}
		}
		return cmd, nil
	case control.ViaSrun:
		cmd := exec.Command("srun", slices.Concat([]string{"--nodelist=" + t.Host, "--nodes=1", "--ntasks=1", "--ntasks-per-node=1",
			"--overlap", "--whole", "--cpu-bind=none", "--mpi=none", "--export=ALL", "--job-name=rankwire-agent"}, t.Options, []string{"/bin/sh"})...)
		cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return IsTaskShape(entry) || redirectsSrun(entry) })
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		return cmd, nil
	}
	client := t.Client
	if client == nil {
		client = []string{"ssh", "-T"}
		if s.Unattended {
			// Otherwise it would try empty passwords, which can lock the account.
			client = append(client, "-oBatchMode=yes")
		}
	}
	dir, file := "", client[0]
	if info, err := os.Stat(t.Dir); s.Unattended && err == nil && info.IsDir() {
		if dir = t.Dir; strings.Contains(file, "/") {
			file = job.Within(dir, file)
		}
	}
	if _, err := exec.LookPath(file); err != nil {
		return nil, fmt.Errorf("%w (--launch-agent names another way to reach hosts)", err)
	}
	// ssh stays on the terminal, where it may ask for a password. It must not act on signals to
	// the process group, which have to travel through it, and it leaves ignored signals ignored.
	const deaf = `trap '' INT TERM HUP QUIT TSTP USR1 USR2; exec "$@"`
	cmd := exec.Command("/bin/sh", slices.Concat([]string{"-c", deaf, "sh"}, client, t.Options, []string{t.Host, "/bin/sh"})...)
	cmd.Dir, cmd.SysProcAttr = dir, proctree.DieWithParent(syscall.SysProcAttr{Setsid: s.Unattended})
	return cmd, nil
}

// IsTaskShape reports a variable that describes one rank, or the job on all its nodes. Given to
// srun, it would force the agent, and so all of a host's ranks, into that shape.
func IsTaskShape(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return slices.Contains([]string{
		"SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_TRES_BIND",
		"SLURM_GPUS", "SLURM_GPUS_PER_TASK", "SLURM_GPUS_PER_SOCKET", "SLURM_NTASKS_PER_GPU", "SLURM_GPU_BIND",
		"SLURM_DISTRIBUTION", "SLURM_DIST_PLANESIZE", "SLURM_HOSTFILE",
	}, name)
}

// redirectsSrun reports a variable that would make srun alter or divert the control stream.
func redirectsSrun(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return slices.Contains([]string{"SLURM_LABELIO", "SLURM_UNBUFFEREDIO", "SLURM_STDINMODE", "SLURM_STDOUTMODE", "SLURM_STDERRMODE"}, name)
}
