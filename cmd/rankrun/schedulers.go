package main

import (
	"errors"
	"math/bits"
	"strconv"
	"strings"

	"github.com/rankwire/rankwire/internal/launch/job"
	"github.com/rankwire/rankwire/internal/launch/topology"
)

// schedulerVariables returns those in which a scheduler says more about tasks than their hosts.
func (c *commandLine) schedulerVariables() []variableRule {
	rules := []variableRule{
		{"LSB_AFFINITY_HOSTFILE", c.unlessBound(refuse("use --bind-to or --rankfile"))},
		{"LSB_PJL_TASK_GEOMETRY LSB_TASK_GEOMETRY", refuse("use -hosts with a host for each rank, or --rankfile")},
	}
	if !c.inSlurm() {
		return rules
	}
	gpus := func(set setter) setter { return c.topic("GPUs", set) }
	rules = append(rules, []variableRule{
		{"SLURM_GPU_BIND", gpus(c.setGPUBinding)},
		{"SLURM_GPUS_PER_TASK", gpus(c.setGPUsPerTask)},
		{"SLURM_NTASKS_PER_GPU", gpus(c.setTasksPerGPU)},
		{"SLURM_HET_SIZE", refuse("only the first component of a heterogeneous job is used; srun --mpi=pmi2 starts ranks on all")},
		{"SLURM_NTASKS_PER_SOCKET", c.unlessBound(refuse("use --map-by ppr:N:socket"))},
	}...)
	if job.Getenv(c.environ, "SLURM_STEP_NODELIST") != "" {
		// srun has set the rest for the step that rankrun is a task of.
		if job.Getenv(c.environ, "SLURM_PROCID") == "1" && job.Getenv(c.environ, "RANKWIRE_RANK") == "" {
			c.warn("srun has started rankrun more than once, and each starts a job: leave srun out, or give it -n1")
		}
		return rules
	}
	return append(rules, []variableRule{
		{"SLURM_HOSTFILE", c.setHydraHostFile},
		{"SLURM_DISTRIBUTION", c.topic("mapping", c.setDistribution)},
		{"SLURM_CPU_BIND", c.unlessBound(refuse("use --bind-to"))},
		{"SLURM_MEM_BIND", refuse("it binds each host's ranks as one task; run the program under numactl")},
	}...)
}

// unlessBound passes over a scheduler's wish for CPUs if the user has said how to bind.
func (c *commandLine) unlessBound(set setter) setter {
	return func(v []string) error {
		_, bound := c.topics["binding"]
		if m := c.mapping; bound || m.level > topology.Machine || m.pe > 0 || c.spec.RankFile != "" || v[0] == "none" {
			return nil
		}
		return set(v)
	}
}

func (c *commandLine) setDistribution(v []string) error {
	method, _, _ := strings.Cut(v[0], ",")
	method, inNode, _ := strings.Cut(method, ":")
	if inNode != "" && !strings.HasPrefix(inNode, "*") && c.mapping.bind == topology.None {
		c.warn("SLURM_DISTRIBUTION: only the part before the colon is heeded; --map-by socket goes round the sockets")
	}
	switch s := &c.spec; {
	case method == "block" || method == "*" || method == "arbitrary" && s.DefaultHostFile != "":
	case s.Wrap || s.HostFile != "" || s.Programs[0].Hosts != nil: // the job has an order of its own
	case method == "cyclic":
		s.ByHost = true
	default:
		return errors.New("ranks fill one node after another; -ppn N deals them out N at a time")
	}
	return nil
}

// setGPUsPerTask reads "2", or "a100:1,v100:1".
func (c *commandLine) setGPUsPerTask(v []string) error {
	for item := range strings.SplitSeq(v[0], ",") {
		var n int
		if err := count(&n)([]string{item[strings.LastIndex(item, ":")+1:]}); err != nil {
			return err
		}
		c.spec.GPUs.PerRank += n
	}
	return nil
}

func (c *commandLine) setTasksPerGPU(v []string) error {
	c.spec.GPUs.PerRank = 1
	return count(&c.spec.GPUs.Sharers)(v)
}

func (c *commandLine) setGPUBinding(v []string) error {
	kind, value, _ := strings.Cut(strings.TrimPrefix(v[0], "verbose,"), ":")
	switch kind {
	case "none":
		return nil
	case "per_task":
		return c.setGPUsPerTask([]string{value})
	case "single":
		return c.setTasksPerGPU([]string{value})
	case "map_gpu", "mask_gpu":
		return each(func(item []string) error { return c.addGPUList(item[0], kind == "mask_gpu") }, strings.Split(value, ","))
	}
	return errors.New("want none, per_task, single, map_gpu or mask_gpu")
}

// addGPUList reads a GPU's number or a mask in hexadecimal, and perhaps "*N" for so many ranks.
func (c *commandLine) addGPUList(item string, isMask bool) error {
	item, repeat, repeated := strings.Cut(item, "*")
	times := 1
	if repeated {
		if err := count(&times)([]string{repeat}); err != nil {
			return err
		}
	}
	var gpus []int
	if isMask {
		mask, _ := strconv.ParseUint(strings.TrimPrefix(item, "0x"), 16, 64)
		for ; mask != 0; mask &= mask - 1 {
			gpus = append(gpus, bits.TrailingZeros64(mask))
		}
	} else if n, err := strconv.ParseUint(item, 0, 16); err == nil {
		gpus = []int{int(n)}
	}
	if gpus == nil {
		return errors.New("want a list such as map_gpu:0,1 or mask_gpu:0x3,0xc")
	}
	for range times {
		c.spec.GPUs.Lists = append(c.spec.GPUs.Lists, gpus)
	}
	return nil
}
