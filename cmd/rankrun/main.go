// Command rankrun starts the ranks of an MPI job, on this host or on many.
//
//	rankrun [flags] PROGRAM [ARGS...] [: [flags] PROGRAM [ARGS...]]...
//
// Run rankrun --help for the flags.
package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
)

const exitUsage = 2

func main() {
	if serveAsAgent(os.Args[1:]) {
		return
	}
	c, err := parse(os.Args[1:], os.Environ())
	for _, warning := range c.warnings {
		fmt.Fprintln(os.Stderr, "rankrun: warning:", warning)
	}
	switch {
	case err != nil:
		fmt.Fprintln(os.Stderr, "rankrun:", err)
		os.Exit(exitUsage)
	case c.help:
		fmt.Print(c.usage())
	case c.version:
		fmt.Printf("rankrun (Rankwire) %s, %s %s/%s\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	default:
		os.Exit(launch(&c.spec))
	}
}

func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = &debug.BuildInfo{}
	}
	return cmp.Or(info.Main.Version, "(devel)")
}
