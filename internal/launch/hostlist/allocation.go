package hostlist

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Allocation is what a batch scheduler has granted. It is empty outside one.
type Allocation struct {
	Hosts []Host
	Slurm bool
}

// FromEnv reads the allocation that this process runs in.
func FromEnv(getenv func(string) string) (Allocation, error) {
	// Slurm first: it can imitate PBS, but wants its own way to reach hosts.
	if nodes := cmp.Or(getenv("SLURM_JOB_NODELIST"), getenv("SLURM_NODELIST")); nodes != "" {
		hosts, err := fromSlurm(nodes, getenv)
		return Allocation{hosts, true}, err
	}
	for _, source := range []struct {
		variable string
		read     func(string) ([]Host, error)
	}{
		{"PBS_NODEFILE", ReadFile},
		{"LSB_MCPU_HOSTS", parsePairs},
		{"LSB_DJOB_HOSTFILE", ReadFile},
		{"LSB_HOSTS", func(names string) ([]Host, error) { return Parse(strings.Join(strings.Fields(names), ",")) }},
		{"PE_HOSTFILE", ReadFile},
		{"LOADL_HOSTFILE", ReadFile},
		{"COBALT_NODEFILE", ReadFile},
	} {
		if value := getenv(source.variable); strings.TrimSpace(value) != "" {
			hosts, err := source.read(value)
			if err != nil {
				return Allocation{}, fmt.Errorf("%s: %w", source.variable, err)
			}
			return Allocation{Hosts: hosts}, nil
		}
	}
	return Allocation{}, nil
}

// parsePairs reads LSF's "a 2 b 4".
func parsePairs(text string) ([]Host, error) {
	var entries []string
	for pair := range slices.Chunk(strings.Fields(text), 2) {
		if len(pair) < 2 || !isCount(pair[1]) {
			return nil, fmt.Errorf("host %.80q is not followed by its number of slots", pair[0])
		}
		entries = append(entries, pair[0]+" slots="+pair[1])
	}
	return Parse(strings.Join(entries, ","))
}

func fromSlurm(nodes string, getenv func(string) string) ([]Host, error) {
	hosts, err := Parse(nodes)
	if err != nil {
		return nil, fmt.Errorf("SLURM_JOB_NODELIST: %w", err)
	}
	// Inside a step, the tasks are those of the step. If it has only some nodes, the job's CPUs say more.
	name, cpusPerTask := "SLURM_TASKS_PER_NODE", 1
	if step, err := Parse(getenv("SLURM_STEP_NODELIST")); err == nil && len(step) < len(hosts) && setCounts(hosts, getenv(name)) != nil {
		name = "SLURM_JOB_CPUS_PER_NODE"
		cpusPerTask, _ = count(getenv("SLURM_CPUS_PER_TASK"))
	} else if getenv(name) == "" {
		name = "SLURM_JOB_CPUS_PER_NODE"
	}
	if counts := getenv(name); counts != "" {
		if err := setCounts(hosts, counts); err != nil {
			return nil, fmt.Errorf("%s=%.80q: %w", name, counts, err)
		}
	}
	for i := range hosts {
		hosts[i].Slots = max(hosts[i].Slots/max(cpusPerTask, 1), 1)
	}
	return hosts, nil
}

// setCounts reads Slurm's "2(x3),1": two tasks on each of three hosts, then one.
func setCounts(hosts []Host, text string) error {
	rest := hosts
	for item := range strings.SplitSeq(text, ",") {
		tasks, repeat, repeated := strings.Cut(strings.TrimSpace(item), "(x")
		slots, err := count(tasks)
		if err != nil {
			return err
		}
		times := 1
		if repeated {
			digits, closed := strings.CutSuffix(repeat, ")")
			if times, err = strconv.Atoi(digits); err != nil || !closed || times < 1 {
				return fmt.Errorf("%.40q is not of the form 2(x3)", item)
			}
		}
		if times > len(rest) {
			return fmt.Errorf("more counts than the %d hosts in the node list", len(hosts))
		}
		for i := range times {
			rest[i].Slots, rest[i].Counted = slots, true
		}
		rest = rest[times:]
	}
	if len(rest) > 0 {
		return fmt.Errorf("%d counts for the %d hosts in the node list", len(hosts)-len(rest), len(hosts))
	}
	return nil
}
