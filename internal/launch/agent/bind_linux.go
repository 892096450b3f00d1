//go:build !portable

package agent

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/internal/launch/control"
)

// core lists those hardware threads of a core that this process may use.
type core struct {
	socket int
	cpus   []int
}

// binding is where a rank may run. The zero value leaves it unbound.
type binding struct {
	cpus  []int
	share int // len(cpus), divided among the ranks that are meant to share them
}

// allowedCores returns the cores in the agent's affinity mask, socket by socket.
func allowedCores() ([]core, error) {
	var mask unix.CPUSet
	if err := unix.SchedGetaffinity(0, &mask); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
	var cores []core
	index := map[string]int{}
	for cpu, left := 0, mask.Count(); left > 0; cpu++ {
		if !mask.IsSet(cpu) {
			continue
		}
		left--
		var facts [2]string
		for i, name := range []string{"physical_package_id", "thread_siblings_list"} {
			text, err := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/%s", cpu, name))
			if err != nil {
				return nil, fmt.Errorf("cannot bind ranks without the CPU topology: %w", err)
			}
			facts[i] = strings.TrimSpace(string(text))
		}
		socket, err := strconv.Atoi(facts[0])
		if err != nil {
			return nil, fmt.Errorf("the socket of CPU %d: %w", cpu, err)
		}
		i, ok := index[facts[1]]
		if !ok {
			i, index[facts[1]] = len(cores), len(cores)
			cores = append(cores, core{socket: socket})
		}
		cores[i].cpus = append(cores[i].cpus, cpu)
	}
	slices.SortStableFunc(cores, func(a, b core) int { return a.socket - b.socket })
	return cores, nil
}

// bind returns a binding for each of the plan's ranks.
func bind(cores []core, plan control.Plan) ([]binding, error) {
	bindings := make([]binding, len(plan.Ranks))
	if plan.BindTo == "socket" {
		bindToSockets(cores, bindings)
		return bindings, nil
	}
	each := max(plan.CoresPerRank, 1)
	if each > len(cores) {
		return nil, fmt.Errorf("PE=%d asks for more cores than the %d available", each, len(cores))
	}
	for local := range bindings {
		b := &bindings[local]
		for i := range each {
			b.cpus = append(b.cpus, cores[(local*each+i)%len(cores)].cpus...)
		}
		slices.Sort(b.cpus)
		b.share = len(b.cpus)
	}
	return bindings, nil
}

// bindToSockets gives each socket an even share of consecutive ranks.
func bindToSockets(cores []core, bindings []binding) {
	var sockets [][]int
	for i, c := range cores {
		if i == 0 || c.socket != cores[i-1].socket {
			sockets = append(sockets, nil)
		}
		sockets[len(sockets)-1] = append(sockets[len(sockets)-1], c.cpus...)
	}
	each := (len(bindings) + len(sockets) - 1) / len(sockets)
	for local := range bindings {
		cpus := slices.Sorted(slices.Values(sockets[local*len(sockets)/len(bindings)]))
		bindings[local] = binding{cpus, len(cpus) / each}
	}
}

// apply binds the calling thread until restore. A child inherits the mask, and so is
// bound before its runtime starts any thread.
func (b binding) apply() (restore func(), err error) {
	if b.cpus == nil {
		return func() {}, nil
	}
	var before, mask unix.CPUSet
	for _, cpu := range b.cpus {
		mask.Set(cpu)
	}
	runtime.LockOSThread()
	if err = unix.SchedGetaffinity(0, &before); err == nil {
		err = unix.SchedSetaffinity(0, &mask)
	}
	if err != nil {
		runtime.UnlockOSThread()
		return nil, err
	}
	return func() {
		_ = unix.SchedSetaffinity(0, &before)
		runtime.UnlockOSThread()
	}, nil
}

func (b binding) String() string {
	if b.cpus == nil {
		return "not bound"
	}
	numbers := make([]string, len(b.cpus))
	for i, cpu := range b.cpus {
		numbers[i] = strconv.Itoa(cpu)
	}
	return "bound to CPUs " + strings.Join(numbers, ",")
}
