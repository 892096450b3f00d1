package main

import (
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rankwire/rankwire/internal/test/jobtest"
	"github.com/rankwire/rankwire/mpi"
	"github.com/stretchr/testify/assert"
)

// TestMain makes the test binary a rank, whose arguments say in which task each rank is killed.
func TestMain(m *testing.M) {
	jobtest.Main(m, func(world *mpi.Comm, fatal []string) error {
		tasks := 0
		return run(world, []string{"-below", "1000000"}, os.Stdout, func(t task) int {
			if tasks++; fatal[world.Rank()] == strconv.Itoa(tasks) {
				_ = syscall.Kill(os.Getpid(), syscall.SIGKILL) // it does not return
			}
			return countPrimes(t)
		})
	})
}

func TestProcessesCountRightWhenWorkersAreKilled(t *testing.T) {
	for fatal, surely := range map[string]int{"- - 1 -": 1, "- 1 1 1": 3, "- 1 2 9": 1} {
		job := jobtest.Run(t, []string{"-n", "4", "--keep-going"}, strings.Fields(fatal)...)
		assert.Equal(t, "78498 primes below 1000000\n", job.Stdout)
		assert.GreaterOrEqual(t, strings.Count(job.Stderr, "killed by signal 9"), surely, job.Stderr)
	}
}
