// Package topology describes the CPUs of a host, and divides them and its GPUs among ranks.
package topology

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Level is a kind of object that holds CPUs.
type Level int

// The levels.
const (
	None Level = iota
	Machine
	Socket
	NUMA
	L3
	L2
	L1
	Core
	Thread
)

func (l Level) String() string {
	return map[Level]string{
		None: "none", Machine: "machine", Socket: "socket", NUMA: "NUMA node",
		L3: "L3 cache", L2: "L2 cache", L1: "L1 cache", Core: "core", Thread: "hardware thread",
	}[l]
}

// Topology is the part of a host that a process may use.
type Topology struct {
	// Objects has the objects of each level in hwloc's logical order, each as its CPUs' numbers.
	Objects map[Level][][]int
	// Synthetic marks one from HWLOC_SYNTHETIC, whose CPUs need not exist.
	Synthetic bool
}

// Read describes this host. It leaves out the caches that p does not name, which are slow to read.
func Read(p Policy) (Topology, error) {
	if text := os.Getenv("HWLOC_SYNTHETIC"); text != "" {
		t, err := Synthesize(text)
		if err != nil {
			return t, fmt.Errorf("HWLOC_SYNTHETIC=%.80q: %w", text, err)
		}
		return t, nil
	}
	cpus, err := allowedCPUs()
	if err != nil {
		return Topology{}, err
	}
	return fromSysfs(os.DirFS("/sys/devices/system/cpu"), cpus, p.Map, p.Bind)
}

// objects returns those of a level, which are never none.
func (t Topology) objects(l Level) ([][]int, error) {
	objects := t.Objects[l]
	if len(objects) == 0 || slices.ContainsFunc(objects, func(cpus []int) bool { return len(cpus) == 0 }) {
		return nil, fmt.Errorf("no %v is known there: name another level, such as socket or core", l)
	}
	return objects, nil
}

// Count returns the number of objects of a level.
func (t Topology) Count(l Level) (int, error) {
	objects, err := t.objects(l)
	return len(objects), err
}

// owners says, for each CPU, which of the objects has it.
func owners(objects [][]int) map[int]int {
	owner := map[int]int{}
	for i, cpus := range objects {
		for _, cpu := range cpus {
			owner[cpu] = i
		}
	}
	return owner
}

// maxCPUs bounds what a description or a list may name.
const maxCPUs = 1 << 16

// ParseNumbers reads a list such as "0,2-4".
func ParseNumbers(text string) ([]int, error) {
	var numbers []int
	for item := range strings.SplitSeq(text, ",") {
		from, to, ranged := strings.Cut(item, "-")
		if !ranged {
			to = from
		}
		first, err1 := strconv.ParseUint(from, 10, 16)
		last, err2 := strconv.ParseUint(to, 10, 16)
		if err1 != nil || err2 != nil || first > last || len(numbers) > maxCPUs {
			return nil, fmt.Errorf("%.40q is not a list of numbers such as 0,2-4", text)
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, int(n))
		}
	}
	return numbers, nil
}
