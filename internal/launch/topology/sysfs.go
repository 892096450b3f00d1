package topology

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// sysfsCPU has, for each level, a text that the CPUs of one object share.
type sysfsCPU struct {
	number, socket int
	in             map[Level]string
}

// fromSysfs describes the given CPUs, which are in rising order, from Linux's folder of all of them.
func fromSysfs(sys fs.FS, numbers []int, wanted ...Level) (Topology, error) {
	caches := slices.ContainsFunc(wanted, func(l Level) bool { return l == L1 || l == L2 || l == L3 })
	var cpus []sysfsCPU
	first := map[Level]map[string]int{NUMA: {}, Core: {}} // each object's lowest CPU
	for _, number := range numbers {
		cpu, err := readCPU(sys, number, caches)
		if err != nil {
			return Topology{}, fmt.Errorf("cannot read the CPU topology from sysfs: %w", err)
		}
		for level, lowest := range first {
			if _, seen := lowest[cpu.in[level]]; !seen {
				lowest[cpu.in[level]] = number
			}
		}
		cpus = append(cpus, cpu)
	}
	slices.SortStableFunc(cpus, func(a, b sysfsCPU) int {
		by := func(l Level) int { return first[l][a.in[l]] - first[l][b.in[l]] }
		return cmp.Or(a.socket-b.socket, by(NUMA), by(Core))
	})
	t := Topology{Objects: map[Level][][]int{}}
	for level := Machine; level <= Thread; level++ {
		index := map[string]int{}
		for _, cpu := range cpus {
			name, ok := cpu.in[level]
			if !ok {
				delete(t.Objects, level)
				break
			}
			if _, seen := index[name]; !seen {
				index[name], t.Objects[level] = len(index), append(t.Objects[level], nil)
			}
			t.Objects[level][index[name]] = append(t.Objects[level][index[name]], cpu.number)
		}
	}
	return t, nil
}

func readCPU(sys fs.FS, number int, caches bool) (sysfsCPU, error) {
	var failure error
	read := func(folder, name string) string {
		text, err := fs.ReadFile(sys, path.Join(folder, name))
		failure = cmp.Or(failure, err)
		return strings.TrimSpace(string(text))
	}
	folder := fmt.Sprint("cpu", number)
	nodes, _ := fs.Glob(sys, folder+"/node[0-9]*") // none in a kernel without NUMA
	cpu := sysfsCPU{number: number, in: map[Level]string{
		Machine: "", Socket: read(folder, "topology/physical_package_id"), NUMA: path.Base(strings.Join(nodes, "")),
		Core: read(folder, "topology/thread_siblings_list"), Thread: folder,
	}}
	if caches {
		indexes, _ := fs.Glob(sys, folder+"/cache/index*")
		for _, index := range indexes {
			level, ok := map[string]Level{"1": L1, "2": L2, "3": L3}[read(index, "level")]
			if ok && read(index, "type") != "Instruction" {
				cpu.in[level] = read(index, "shared_cpu_list")
			}
		}
	}
	var err error
	if cpu.socket, err = strconv.Atoi(cpu.in[Socket]); err != nil {
		err = errors.New(folder + " has no socket number")
	}
	return cpu, cmp.Or(failure, err)
}
