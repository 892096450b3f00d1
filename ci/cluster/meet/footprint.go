package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/rankwire/rankwire/mpi"
)

// reportFootprint prints a NAME VALUE line for each resource: the most that any rank holds.
// Memory is in KiB. The resident size counts the pages that ranks share, such as the program's
// own, and the anonymous size does not.
func reportFootprint(world *mpi.Comm) error {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return err
	}
	held := make([]int64, 3)
	for i, field := range []string{"\nVmRSS:", "\nRssAnon:", "\nThreads:"} {
		_, rest, _ := strings.Cut(string(status), field)
		if _, err := fmt.Sscan(rest, &held[i]); err != nil {
			return fmt.Errorf("%q in /proc/self/status: %w", field, err)
		}
	}
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	var sockets int64
	for _, fd := range descriptors {
		if target, _ := os.Readlink("/proc/self/fd/" + fd.Name()); strings.HasPrefix(target, "socket:") {
			sockets++
		}
	}
	held = append(held, int64(len(descriptors)), sockets)
	if err := mpi.Allreduce(world, held, held, mpi.Max); err != nil || world.Rank() != 0 {
		return err
	}
	for i, name := range []string{"resident", "anonymous", "threads", "descriptors", "sockets"} {
		fmt.Println(name, held[i])
	}
	return nil
}
