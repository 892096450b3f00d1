package wireup

import (
	"bytes"
	"math"
	"strconv"

	"golang.org/x/sys/unix"
)

// cpusOf returns how many CPUs a process may run on, or 0 if that is unknown.
func cpusOf(pid int) int {
	var set unix.CPUSet
	if unix.SchedGetaffinity(pid, &set) != nil {
		return 0
	}
	return set.Count()
}

// runningTasks returns how many of the host's tasks want a CPU, or a huge number if that
// is unknown.
func runningTasks() int {
	fd, err := unix.Open("/proc/loadavg", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return math.MaxInt
	}
	defer unix.Close(fd)
	var buf [64]byte
	n, _ := unix.Read(fd, buf[:]) // a failure leaves no number
	text, _, _ := bytes.Cut(buf[:max(n, 0)], []byte("/"))
	running, err := strconv.Atoi(string(text[bytes.LastIndexByte(text, ' ')+1:]))
	if err != nil || running == 0 {
		return math.MaxInt
	}
	return running
}
