//go:build linux

package launcher

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/kballard/go-shellquote"

	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/hostlist"
)

// route is how an agent is reached.
type route int

const (
	direct route = iota
	viaSSH       // or the user's launch agent
	viaSrun
)

// self leads to this executable even if its file has been replaced.
const self = "/proc/self/exe"

func (r *run) chooseRoutes(allocation hostlist.Allocation, isLocal func(string) bool) {
	granted := map[string]bool{}
	for _, h := range allocation.Hosts {
		granted[h.Name] = allocation.Slurm && r.spec.LaunchAgent == nil
	}
	for _, name := range r.placement.Hosts {
		h := &host{name: name, route: viaSSH, conn: control.NewConn()}
		switch {
		case granted[name]: // even for this host, so that Slurm confines and accounts for the ranks
			h.route = viaSrun
		case isLocal(name):
			h.route, r.local = direct, h
		}
		r.hosts = append(r.hosts, h)
	}
}

// needLocalAgent adds an agent without ranks, if this host has none.
func (r *run) needLocalAgent() {
	if r.local == nil {
		r.local = &host{name: "localhost", conn: control.NewConn()}
		r.hosts = append(r.hosts, r.local)
	}
}

func (r *run) hasRemoteHosts() bool {
	return slices.ContainsFunc(r.hosts, func(h *host) bool { return h.route != direct })
}

// command returns the local agent, or a command that connects to a shell on h.
func (r *run) command(h *host) (*exec.Cmd, error) {
	switch h.route {
	case direct:
		// In a session of its own, the agent is spared what is sent to rankrun's process group.
		return &exec.Cmd{
			Path: self, Args: []string{"rankwire-agent", control.AgentFlag, control.Local},
			ExtraFiles: []*os.File{os.Stdin}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		}, nil
	case viaSrun:
		cmd := exec.Command("srun", "--nodelist="+h.name, "--nodes=1", "--ntasks=1", "--ntasks-per-node=1",
			"--overlap", "--whole", "--cpu-bind=none", "--mpi=none", "--export=ALL", "--job-name=rankwire-agent", "/bin/sh")
		cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return isTaskShape(entry) || redirectsSrun(entry) })
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		return cmd, nil
	}
	client := r.spec.LaunchAgent
	if client == nil {
		client = []string{"ssh", "-T"}
	}
	if _, err := exec.LookPath(client[0]); err != nil {
		return nil, fmt.Errorf("%w (--launch-agent names another way to reach hosts)", err)
	}
	// ssh stays on the terminal, where it may ask for a password. It must not act on signals to
	// the process group, which have to travel through it, and it leaves ignored signals ignored.
	const deaf = `trap '' INT TERM HUP QUIT TSTP USR1 USR2; exec "$@"`
	cmd := exec.Command("/bin/sh", slices.Concat([]string{"-c", deaf, "sh"}, client, []string{h.name, "/bin/sh"})...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd, nil
}

// isTaskShape reports a variable that describes one rank. Given to srun, it would squeeze
// the agent, and so all of a host's ranks, into that shape.
func isTaskShape(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return name == "SLURM_CPUS_PER_TASK" || name == "SRUN_CPUS_PER_TASK" || name == "SLURM_TRES_PER_TASK"
}

// redirectsSrun reports a variable that would make srun alter or divert the control stream.
func redirectsSrun(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return slices.Contains([]string{"SLURM_LABELIO", "SLURM_UNBUFFEREDIO", "SLURM_STDINMODE", "SLURM_STDOUTMODE", "SLURM_STDERRMODE"}, name)
}

// bootstrap turns a remote shell into an agent. The script goes to the shell's input, so
// it does not matter which shell the user logs in with, nor whether the launch agent
// joins its arguments as ssh does. Nothing follows the script until it has answered,
// since a shell may read ahead.
type bootstrap struct {
	script     string
	executable []byte
}

const (
	sendExecutable = "rankwire: send the agent"
	agentArgs      = control.AgentFlag + " " + control.Remote

	findScript = `{
for agent in %s "$(command -v rankrun)"; do [ -x "$agent" ] && exec "$agent" ` + agentArgs + `; done
echo 'rankrun is neither at the same path there nor in PATH: install it, or use --preload-binary' >&2
exit 127
}
`
	// The agent runs from an open descriptor, with its file already removed.
	preloadScript = `{
echo '` + sendExecutable + `'
agent=$(mktemp) || exit
trap 'rm -f "$agent"' EXIT
trap exit HUP TERM PIPE
head -c %[1]d >"$agent" && [ "$(wc -c <"$agent")" -eq %[1]d ] && chmod 700 "$agent" || exit
[ -x "$agent" ] || { echo "programs cannot run from ${TMPDIR:-/tmp}: set TMPDIR there" >&2; exit 126; }
exec 9<"$agent"
rm -f "$agent"
exec /proc/self/fd/9 ` + agentArgs + `
}
`
)

func (r *run) bootstrap() (_ bootstrap, err error) {
	if !r.spec.Preload {
		path, err := os.Executable()
		return bootstrap{script: fmt.Sprintf(findScript, shellquote.Join(path))}, err
	}
	if r.executable == nil {
		r.executable, err = os.ReadFile(self)
	}
	return bootstrap{fmt.Sprintf(preloadScript, len(r.executable)), r.executable}, err
}
