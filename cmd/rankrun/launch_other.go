//go:build !unix

package main

import (
	"fmt"
	"os"

	"github.com/rankwire/rankwire/internal/launch/job"
)

func launch(*job.Spec) int {
	fmt.Fprintln(os.Stderr, "rankrun: ranks run as processes only on Linux and macOS; elsewhere, package mpitest runs them as goroutines")
	return 1
}

func serveAsAgent([]string) bool { return false }
