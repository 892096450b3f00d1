package observe

import (
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"unicode"

	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/pml"
)

// siteOf finds, in a stack, the last function of package mpi before the program, and the
// program's line. Nothing has to pass either down, so they cost nothing until they are needed.
// A goroutine of the library's own has no site.
func siteOf(stack []uintptr) (site oob.Site) {
	module := strings.TrimSuffix(reflect.TypeFor[pml.Engine]().PkgPath(), "pml")
	unexported := false // the last frame of package mpi
	for frames, more := runtime.CallersFrames(stack), len(stack) > 0; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		path, ours := strings.CutPrefix(frame.Function, module)
		folder, function, _ := strings.Cut(path, ".")
		top, _, _ := strings.Cut(folder, "/")
		switch {
		case frame.Function == "runtime.goexit" && unexported:
			return oob.Site{}
		case ours && strings.HasPrefix(folder, "cmd/libmpi/"):
			if strings.HasPrefix(function, "MPI_") {
				return oob.Site{Call: function} // the program is in C, and its line is unknown
			}
		case !ours && (folder == "runtime" || folder == "testing" || folder == "sync"):
		case !ours || top != "mpi" && top != "pml" && top != "internal" || strings.HasSuffix(frame.File, "_test.go"):
			site.Place = shorten(frame.File) + ":" + strconv.Itoa(frame.Line)
			return site
		case top == "mpi" && folder != "mpi/mpitest":
			name := callName(function)
			if unexported = name == ""; !unexported && name != "Main" {
				if site.Call = name; folder == "mpi/mpiio" {
					site.Call = "mpiio." + name
				}
			}
		}
	}
	return site
}

// callName turns "Send[...]" into "Send", and "(*Comm).Barrier" into "Barrier". It gives
// nothing for a function that is not exported.
func callName(function string) string {
	function = strings.ReplaceAll(function, "[...]", "")
	name := function[strings.LastIndex(function, ".")+1:]
	if name == "" || !unicode.IsUpper(rune(name[0])) {
		return ""
	}
	if strings.HasPrefix(function, "(*Window)") {
		return "Window." + name
	}
	return name
}

func shorten(file string) string {
	if cwd, err := os.Getwd(); err == nil {
		if relative, err := filepath.Rel(cwd, file); err == nil && filepath.IsLocal(relative) {
			return relative
		}
	}
	return file
}
