//go:build unix

package agent

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/rankwire/rankwire/internal/launch/job"
	"github.com/rankwire/rankwire/internal/launch/topology"
)

// bind works out the CPUs of each rank.
func (a *agent) bind() error {
	policy := a.plan.Binding
	if !policy.Binds() {
		return nil
	}
	programs := make([]int, len(a.plan.Ranks))
	for i, r := range a.plan.Ranks {
		programs[i] = r.Program
	}
	t, err := topology.Read(policy)
	if err == nil {
		a.bindings, err = t.Assign(policy, programs)
	}
	switch a.synthetic = t.Synthetic; {
	case err != nil && policy.Optional:
		a.warn("ranks are not bound: %v", err)
	case err != nil:
		return err
	case a.bindings == nil:
		a.warn("ranks are not bound, since they outnumber the %vs; --bind-to binds them even so", policy.Unit())
	case t.Synthetic:
		a.warn("HWLOC_SYNTHETIC is set, so bindings are worked out and not applied")
	}
	return nil
}

// chooseInterface heeds a host file's ifhn=, unless the user has chosen interfaces for the job.
func (a *agent) chooseInterface() {
	name := a.plan.Interface
	if name == "" {
		return
	}
	devices, _ := os.ReadFile("/proc/self/net/dev")
	isName := func(word string) bool { return strings.HasPrefix(word, name+":") }
	if _, err := netip.ParseAddr(name); err != nil && !slices.ContainsFunc(strings.Fields(string(devices)), isName) {
		a.warn("ifhn=%s is neither an address nor an interface there, and is ignored; -iface takes a name or a subnet", name)
		return
	}
	for program, c := range a.commands {
		if job.Getenv(c.env, "RANKWIRE_IF_INCLUDE") == "" {
			c.env = merge(c.env, []string{"RANKWIRE_IF_INCLUDE=" + name})
			a.commands[program] = c
		}
	}
}

// gpuLists returns the variables of env that list GPUs, with their entries.
func gpuLists(env []string) map[string][]string {
	lists := map[string][]string{}
	for _, name := range []string{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"} {
		if value := job.Getenv(env, name); value != "" {
			lists[name] = strings.Split(value, ",")
		}
	}
	return lists
}

// checkGPUs warns if the ranks cannot have the GPUs that the plan gives them.
func (a *agent) checkGPUs() {
	if !a.plan.GPUs.Divides() {
		return
	}
	for local, r := range a.plan.Ranks {
		lists := gpuLists(a.commands[r.Program].env)
		if len(lists) == 0 && !a.plan.GPUs.Unlisted {
			a.warn("GPUs are not divided among the ranks, since CUDA_VISIBLE_DEVICES lists none; -gpus-per-proc divides them even so")
			return
		}
		for _, gpus := range lists {
			if slices.ContainsFunc(a.plan.GPUs.Of(local), func(i int) bool { return i >= len(gpus) }) {
				a.warn("the ranks need more than the %d GPUs there, so from rank %d on they start again at the first", len(gpus), r.Rank)
				return
			}
		}
	}
}

// gpuEnviron narrows the lists of GPUs in env to those of one rank.
func (a *agent) gpuEnviron(env []string, local int) []string {
	if !a.plan.GPUs.Divides() {
		return nil
	}
	lists := gpuLists(env)
	if len(lists) == 0 && a.plan.GPUs.Unlisted {
		lists["CUDA_VISIBLE_DEVICES"] = nil
	}
	var entries []string
	for name, gpus := range lists {
		var own []string
		for _, i := range a.plan.GPUs.Of(local) {
			gpu := strconv.Itoa(i)
			if gpus != nil {
				gpu = gpus[i%len(gpus)]
			}
			if !slices.Contains(own, gpu) {
				own = append(own, gpu)
			}
		}
		entries = append(entries, name+"="+strings.Join(own, ","))
	}
	return entries
}

func (a *agent) warn(format string, values ...any) {
	a.notice("warning: " + fmt.Sprintf(format, values...))
}
