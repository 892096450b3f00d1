// Command rankrun starts the ranks of an MPI job, on this host or on many.
//
//	rankrun [flags] PROGRAM [ARGS...] [: [flags] PROGRAM [ARGS...]]...
//	rankrun info [flags]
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
		fmt.Println(banner())
	case c.info:
		if err := printInfo(os.Stdout, append(os.Environ(), c.spec.Env...)); err != nil {
			fmt.Fprintln(os.Stderr, "rankrun:", err)
			os.Exit(exitUsage)
		}
	default:
		os.Exit(launch(&c.spec))
	}
}

func banner() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = &debug.BuildInfo{}
	}
	return fmt.Sprintf("rankrun (Rankwire) %s, %s %s/%s", cmp.Or(info.Main.Version, "(devel)"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
