//go:build unix

package launcher

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/job"
)

const (
	libMPIName  = "libmpi.so.12"
	buildLibMPI = "go build -buildmode=c-shared -o " + libMPIName + " github.com/rankwire/rankwire/cmd/libmpi"
)

// findLibMPI makes sure of the file, since the loader passes over a bad one and the ranks would then run on MPICH.
func findLibMPI(given, cwd string) (*program, error) {
	paths := []string{job.Within(cwd, given)}
	if given == "" {
		own, _ := os.Executable() // without it, only this folder counts
		paths = []string{filepath.Join(filepath.Dir(own), libMPIName), filepath.Join(cwd, libMPIName)}
	}
	var causes []string
	for _, path := range paths {
		built, err := buildinfo.ReadFile(path)
		if err == nil && strings.HasSuffix(built.Path, "/cmd/libmpi") && strings.Contains(built.String(), "-buildmode=c-shared") {
			return &program{path: path}, nil
		}
		if _, err := os.Stat(path); err != nil {
			causes = append(causes, err.Error())
		} else {
			causes = append(causes, path+" is another file")
		}
	}
	return nil, fmt.Errorf("cannot find Rankwire's C library (%s). Build it with: %s", strings.Join(causes, "; "), buildLibMPI)
}

// sendLibMPI ships the library to other hosts, and to this one if LD_PRELOAD could not hold its path.
func (r *run) sendLibMPI(h *host, plan *control.Plan) error {
	if r.libMPI == nil || len(h.ranks) == 0 {
		return nil
	}
	plan.LibMPI = r.libMPI.path
	if plan.LibMPIShipped = h != r.local || !job.CanPreload(plan.LibMPI); !plan.LibMPIShipped {
		return nil
	}
	plan.LibMPI = libMPIName
	return r.libMPI.ship(h.node, control.LibMPI)
}
