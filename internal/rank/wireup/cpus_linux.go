//go:build !portable

package wireup

import (
	"bytes"
	"cmp"
	"math"
	"os"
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

// runQueue counts the host's tasks that want a CPU.
type runQueue struct {
	file *os.File
	buf  [64]byte
}

// running returns a huge number if it cannot tell. It is called between messages, so
// it allocates nothing after the first time.
func (c *runQueue) running() int {
	if c.file == nil {
		c.file, _ = os.Open("/proc/loadavg") // a nil file gives no number
	}
	n, _ := c.file.ReadAt(c.buf[:], 0)
	text, _, found := bytes.Cut(c.buf[:n], []byte("/"))
	if !found {
		return math.MaxInt
	}
	running, _ := strconv.Atoi(string(text[bytes.LastIndexByte(text, ' ')+1:]))
	return cmp.Or(running, math.MaxInt)
}
