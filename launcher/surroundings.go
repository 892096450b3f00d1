//go:build unix

package launcher

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/rankwire/rankwire/internal/launch/hostlist"
	"github.com/rankwire/rankwire/internal/launch/job"
)

// surroundings is the host and the allocation in which rankrun finds itself.
type surroundings struct {
	defaultHosts []hostlist.Host // for a job that names none
	isLocal      func(name string) bool
	granted      map[string]bool                // by Slurm
	gpus         func() (map[string]int, error) // by node
	signals      func() <-chan os.Signal        // caught from the first call on
}

func lookAround() (*surroundings, error) {
	allocation, err := hostlist.FromEnv(os.Getenv)
	if err != nil {
		return nil, err
	}
	name, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	s := &surroundings{defaultHosts: allocation.Hosts, granted: map[string]bool{}, gpus: sync.OnceValues(slurmGPUs), signals: sync.OnceValue(catchSignals)}
	// A scheduler may give this host its full name.
	isLocal, fullName := localNames(name), ""
	for _, h := range allocation.Hosts {
		s.granted[h.Name] = allocation.Slurm
		if short, _, _ := strings.Cut(h.Name, "."); fullName == "" && strings.EqualFold(short, name) {
			fullName = h.Name
		}
	}
	s.isLocal = func(name string) bool { return name == fullName || isLocal(name) }
	if s.defaultHosts == nil {
		if os.Getenv("GOMAXPROCS") != "" {
			runtime.SetDefaultGOMAXPROCS() // the variable is meant for the ranks
		}
		s.defaultHosts = []hostlist.Host{{Name: name, Slots: runtime.GOMAXPROCS(0)}}
	}
	return s, nil
}

// viaSrun holds even for this host, so that Slurm confines and accounts for the ranks.
func (s *surroundings) viaSrun(spec *job.Spec, name string) bool {
	return s.granted[name] && spec.LaunchAgent == nil && !spec.AvoidSrun
}

// slurmGPUs returns the job's GPUs on each node, if it did not ask for them by node. A step of
// one task would then claim those of the whole job, or get those of one task, and no variable
// says how Slurm has spread them.
func slurmGPUs() (map[string]int, error) {
	isSet := func(name string) bool { return os.Getenv(name) != "" }
	if !slices.ContainsFunc([]string{"SLURM_GPUS", "SLURM_GPUS_PER_TASK", "SLURM_GPUS_PER_SOCKET", "SLURM_NTASKS_PER_GPU"}, isSet) {
		return nil, nil
	}
	id := os.Getenv("SLURM_JOB_ID")
	var said bytes.Buffer
	cmd := exec.Command("scontrol", "--details", "show", "job", id)
	cmd.Stderr = &said
	text, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("cannot ask scontrol for the GPUs of the job: %w\n%s", err, bytes.TrimSpace(said.Bytes()))
	}
	return parseGPUs(string(text), id)
}

// parseGPUs reads lines such as "Nodes=a,b CPU_IDs=0-3 Mem=1 GRES=gpu:a100:2(IDX:0-1)".
func parseGPUs(details, id string) (map[string]int, error) {
	// One task of an array has the id of the array, so the others are listed too.
	_, details, _ = strings.Cut("\n"+details, "\nJobId="+id+" ")
	details, _, _ = strings.Cut(details, "\nJobId=")
	gpus := map[string]int{}
	gres := regexp.MustCompile(`(?:^|,)gpu:(?:[^:(,]+:)?(\d+)\(`)
	for _, line := range regexp.MustCompile(`(?m)^\s+Nodes=(\S+) .* GRES=(\S+)`).FindAllStringSubmatch(details, -1) {
		hosts, err := hostlist.Parse(line[1])
		if err != nil {
			return nil, fmt.Errorf("scontrol's list of nodes: %w", err)
		}
		total := 0
		for _, kind := range gres.FindAllStringSubmatch(line[2], -1) {
			n, _ := strconv.Atoi(kind[1])
			total += n
		}
		for _, h := range hosts {
			gpus[h.Name] = total
		}
	}
	return gpus, nil
}
