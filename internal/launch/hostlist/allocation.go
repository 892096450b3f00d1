package hostlist

import (
	"cmp"
	"fmt"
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
		hosts, err := Parse(nodes)
		if err != nil {
			return Allocation{}, fmt.Errorf("SLURM_JOB_NODELIST: %w", err)
		}
		for _, name := range []string{"SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"} {
			if counts := getenv(name); counts != "" {
				if err := setCounts(hosts, counts); err != nil {
					return Allocation{}, fmt.Errorf("%s=%.80q: %w", name, counts, err)
				}
				break
			}
		}
		return Allocation{hosts, true}, nil
	}
	if path := getenv("PBS_NODEFILE"); path != "" {
		hosts, err := ReadFile(path)
		if err != nil {
			return Allocation{}, fmt.Errorf("PBS_NODEFILE: %w", err)
		}
		return Allocation{Hosts: hosts}, nil
	}
	return Allocation{}, nil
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
