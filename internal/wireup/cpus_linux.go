package wireup

import "golang.org/x/sys/unix"

// cpusOf returns how many CPUs a process may run on, or 0 if that is unknown.
func cpusOf(pid int) int {
	var set unix.CPUSet
	if unix.SchedGetaffinity(pid, &set) != nil {
		return 0
	}
	return set.Count()
}
