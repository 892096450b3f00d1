package topology

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Synthesize reads hwloc's description of a made-up host, such as "package:2 numa:2 core:4 pu:2".
func Synthesize(text string) (Topology, error) {
	levels := map[string]Level{
		"package": Socket, "pack": Socket, "socket": Socket, "numa": NUMA, "numanode": NUMA, "node": NUMA,
		"l3": L3, "l3cache": L3, "l2": L2, "l2cache": L2, "l1": L1, "l1d": L1, "l1cache": L1, "l1dcache": L1,
		"core": Core, "pu": Thread, "die": None, "group": None, "l1i": None, "l1icache": None,
	}
	counts := map[Level]int{Machine: 1, Socket: 1, NUMA: 1}
	total := 1
	for word := range strings.FieldsSeq(strings.ToLower(text)) {
		if strings.Contains(word, "indexes") {
			return Topology{}, errors.New("indexes= is not understood")
		}
		if strings.HasPrefix(word, "[numa") { // one for each object of the level before
			counts[NUMA] = total
			continue
		}
		word, _, _ = strings.Cut(word, "(")
		name, number, _ := strings.Cut(word, ":")
		level, known := levels[name]
		n, err := strconv.Atoi(number)
		if !known || err != nil || n < 1 || n > maxCPUs/total {
			return Topology{}, fmt.Errorf(`%.40q: want a description such as "package:2 core:4 pu:2", of at most %d CPUs`, word, maxCPUs)
		}
		total *= n
		counts[level] = total
	}
	delete(counts, None)
	if counts[Thread] = total; counts[Core] == 0 {
		counts[Core] = total
	}
	cpus := make([]int, total)
	for i := range cpus {
		cpus[i] = i
	}
	t := Topology{Objects: map[Level][][]int{}, Synthetic: true}
	for level, count := range counts {
		t.Objects[level] = slices.Collect(slices.Chunk(cpus, total/count))
	}
	return t, nil
}
