package start

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/rankwire/rankwire/internal/rank/comm"
)

type way int

const (
	alone way = iota
	byPMI
	byPMIx
	byCoordinator
)

// choice is what the environment comes to.
type choice struct {
	way     way
	place   Place // byCoordinator
	warning string
}

type environ func(name string) string

const (
	coordinatorVariable = "RANKWIRE_COORDINATOR"
	needSecret          = "set RANKWIRE_SECRET or RANKWIRE_SECRET_FILE"
	maxSecret           = 4 << 10
)

// choose goes from what the user has asked for to what a launcher has left, innermost first.
func choose(getenv func(string) string, pid string) (choice, error) {
	env := environ(func(name string) string { return strings.TrimSpace(getenv(name)) })
	hasSecret := env("RANKWIRE_SECRET")+env("RANKWIRE_SECRET_FILE") != ""
	torch := env("RANK") != "" && env("WORLD_SIZE") != "" && env("MASTER_ADDR") != ""
	// torchrun under srun passes PMI_FD on, but not the descriptor.
	underTorchrun := torch && hasSecret && env("TORCHELASTIC_RUN_ID") != "" && env("RANKWIRE_LOCAL_RANK") == "" && env(claimedBy) == ""
	switch {
	case env(coordinatorVariable) != "" || underTorchrun:
		return env.coordinated()
	case env("PMI_FD") != "":
		return choice{way: byPMI}, nil
	case env(claimedBy) == pid:
		return choice{}, errors.New("this process has already joined its job, and can do so only once")
	case env(claimedBy) != "":
		return choice{}, nil
	case env("PMIX_RANK") != "" && env("PMI_PORT") == "":
		return choice{way: byPMIx}, nil
	case torch && hasSecret:
		return env.coordinated()
	}
	if err := unreachable(env, nil); err != nil {
		return choice{}, err
	}
	const lonely = "%s, but this process runs alone, as a world of one. To join the others, %s"
	switch index := env("JOB_COMPLETION_INDEX"); {
	case torch && env("WORLD_SIZE") != "1":
		return choice{warning: fmt.Sprintf(lonely, "RANK and WORLD_SIZE are set", needSecret)}, nil
	case env("RANKWIRE_SIZE") == "1":
	case (index != "" || env("RANKWIRE_RANK") != "") && hasSecret:
		return env.coordinated() // its error names what is missing
	case index != "":
		return choice{warning: fmt.Sprintf(lonely, "JOB_COMPLETION_INDEX is set", needSecret+", with RANKWIRE_COORDINATOR and RANKWIRE_SIZE")}, nil
	case env("RANKWIRE_SIZE") != "":
		return choice{warning: fmt.Sprintf(lonely, "RANKWIRE_SIZE is set", needSecret+", with RANKWIRE_COORDINATOR")}, nil
	}
	return choice{}, nil
}

func (env environ) coordinated() (choice, error) {
	var p Place
	var errs [4]error
	p.Address, errs[0] = env.address()
	p.Rank, errs[1] = env.number("RANKWIRE_RANK", "RANK", "JOB_COMPLETION_INDEX") // torchrun may run in an indexed pod
	p.Size, errs[2] = env.number("RANKWIRE_SIZE", "WORLD_SIZE")
	p.Secret, errs[3] = env.secret()
	if err := errors.Join(errs[:]...); err != nil {
		return choice{}, comm.Invalid("to start without a launcher: %s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return choice{way: byCoordinator, place: p}, nil
}

func (env environ) address() (string, error) {
	if address := env(coordinatorVariable); address != "" {
		return address, nil
	}
	if env("MASTER_ADDR") == "" {
		return "", errors.New("set " + coordinatorVariable + " to HOST:PORT of rank 0")
	}
	port, err := strconv.ParseUint(cmp.Or(env("MASTER_PORT"), "29500"), 10, 16)
	if err != nil {
		return "", fmt.Errorf("MASTER_PORT=%.80q: want a port", env("MASTER_PORT"))
	}
	// Torch has that port itself.
	return net.JoinHostPort(strings.Trim(env("MASTER_ADDR"), "[]"), fmt.Sprint(port+1)), nil
}

// number reads the first of some variables that is set.
func (env environ) number(names ...string) (int, error) {
	for _, name := range names {
		if text := env(name); text != "" {
			n, err := strconv.Atoi(text)
			if err != nil {
				err = fmt.Errorf("%s=%.80q: want a whole number", name, text)
			}
			return n, err
		}
	}
	return 0, errors.New("set " + names[0])
}

func (env environ) secret() (string, error) {
	secret, path := env("RANKWIRE_SECRET"), env("RANKWIRE_SECRET_FILE")
	switch {
	case (secret == "") == (path == ""):
		return "", errors.New(needSecret + ", and not both")
	case path == "":
		return secret, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("RANKWIRE_SECRET_FILE: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSecret+1))
	switch {
	case err != nil:
		return "", fmt.Errorf("RANKWIRE_SECRET_FILE: %w", err)
	case len(text) > maxSecret:
		return "", fmt.Errorf("RANKWIRE_SECRET_FILE: %s is longer than the limit of %d bytes", path, maxSecret)
	}
	return strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")), nil
}

// unreachable returns an error if this process is one of several tasks, which would otherwise
// each run as a job of one rank. NoPMIx is the fix, if the launcher offers PMIx.
func unreachable(env environ, noPMIx error) error {
	slurm, other := "use srun --mpi=pmi2, or rankrun inside the allocation", "use rankrun, MPICH's mpiexec or srun --mpi=pmi2"
	if noPMIx != nil {
		slurm, other = noPMIx.Error()+", or "+slurm, noPMIx.Error()+", or "+other
	}
	if env("PMI_PORT") != "" {
		return errors.New("the launcher offers PMI on a port (PMI_PORT), not on a descriptor (PMI_FD): drop -pmi-port, or " + other)
	}
	// The innermost launcher comes first: mpirun may itself run in a Slurm step.
	for _, l := range []struct{ variable, launcher, fix string }{
		{"OMPI_COMM_WORLD_SIZE", "Open MPI's mpirun", other},
		{"PMI_SIZE", "a launcher", other},
		{"SLURM_STEP_NUM_TASKS", "srun", slurm},
	} {
		switch n, _ := strconv.Atoi(env(l.variable)); {
		case n == 1:
			return nil
		case n > 1:
			return fmt.Errorf("started by %s as one of %d tasks (%s), without PMI-1 to reach the others: %s", l.launcher, n, l.variable, l.fix)
		}
	}
	if noPMIx != nil {
		return errors.New("started by a launcher that offers only PMIx (PMIX_RANK is set): " + other)
	}
	return nil
}
