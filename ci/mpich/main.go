// Command mpich runs tests of MPICH's suite on the C library. ci/mpich/run prepares what it needs.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

var (
	suite = flag.String("suite", "", "the folder test/mpi of MPICH's source, configured")
	tools = flag.String("tools", "", "the folder with rankrun, libmpi.so.12 and witness.so")
	btl   = flag.String("btl", "", "the transport, if not the default")
	only  = flag.String("only", "", "run only the tests whose line matches this pattern")
	every = flag.Int("every", 1, "run only every so many programs, each once, and none that needs gigabytes")
	peer  = flag.Bool("mpich", false, "run on MPICH instead, and also the tests that are left out")
	most  = flag.Duration("limit", 0, "the time for each test, if not the suite's own")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	failed := false
	for _, folder := range flag.Args() {
		tests, err := readLists(*suite, folder)
		if err != nil {
			log.Fatal(err)
		}
		failed = !runFolder(folder, tests) || failed
	}
	if failed {
		os.Exit(1)
	}
}

func runFolder(folder string, all []test) (ok bool) {
	start, pattern := time.Now(), regexp.MustCompile(*only)
	all = slices.DeleteFunc(all, func(t test) bool { return !pattern.MatchString(t.String()) })
	tests := slices.DeleteFunc(slices.Clone(all), func(t test) bool { return isExcluded(t) && !*peer })
	excluded := len(all) - len(tests)
	if *every > 1 {
		tests = sample(tests)
	}
	build := []string{"-s", "-k", "-j", strconv.Itoa(runtime.NumCPU()), "-C", filepath.Join(*suite, folder)}
	for _, t := range tests {
		build = append(build, t.program)
	}
	if len(tests) > 0 {
		_ = exec.Command("make", build...).Run() // a program that is not built fails below
	}
	passed := 0
	for _, t := range tests {
		began := time.Now()
		if output, err := run(t); err != nil {
			fmt.Printf("FAIL %v: %v\n%.1500s\n", t, err, output)
		} else if passed++; time.Since(began) > 10*time.Second {
			fmt.Printf("slow %v: %.0f s\n", t, time.Since(began).Seconds())
		}
	}
	fmt.Printf("%s: %d of %d passed in %.0f s; %d left out\n", folder, passed, len(tests), time.Since(start).Seconds(), excluded)
	return passed == len(tests)
}

func sample(all []test) (tests []test) {
	all = slices.CompactFunc(slices.DeleteFunc(all, func(t test) bool { return t.large }), func(a, b test) bool { return a.program == b.program })
	for i := 0; i < len(all); i += *every {
		tests = append(tests, all[i])
	}
	return tests
}

func run(t test) (output []byte, err error) {
	scratch, err := os.MkdirTemp("", "mpich")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	launch, library := []string{filepath.Join(*tools, "rankrun"), "--oversubscribe"}, "Rankwire"
	preload := filepath.Join(*tools, "witness.so")
	if *peer {
		launch, library = []string{"mpiexec.mpich"}, "MPICH Ve"
	} else if preload += ":" + filepath.Join(*tools, "libmpi.so.12"); *btl != "" {
		launch = append(launch, "--btl", *btl, "-x", "RANKWIRE_IF_INCLUDE=lo")
	}
	if *most > 0 {
		t.limit = *most
	}
	ctx, cancel := context.WithTimeout(context.Background(), t.limit)
	defer cancel()
	launch = slices.Concat(launch, []string{"-n", strconv.Itoa(t.ranks), "-env", "LD_PRELOAD", preload, filepath.Join(*suite, t.name())}, t.args)
	cmd := exec.CommandContext(ctx, launch[0], launch[1:]...)
	cmd.Dir, cmd.WaitDelay = scratch, 10*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	output, err = cmd.CombinedOutput()
	testimony := []byte("library: " + library + "\n")
	witnesses, output := bytes.Count(output, testimony), bytes.ReplaceAll(output, testimony, nil)
	switch {
	case ctx.Err() != nil:
		return output, fmt.Errorf("it took over %v", t.limit)
	case witnesses != t.ranks:
		return output, fmt.Errorf("%d of its ranks ran on %s", witnesses, library)
	case t.mustFail && err == nil:
		return output, errors.New("it should have been aborted")
	case t.mustFail:
		return output, nil
	case err == nil && !strings.Contains(strings.ToLower(string(output)), " no errors"):
		return output, errors.New("it did not say that it had no errors")
	}
	return output, err
}
