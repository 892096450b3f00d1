package pmi

import (
	"errors"
	"fmt"
	"os"
	"strconv"
)

// claimedBy holds the id of the process that took PMI_FD. The programs that a rank
// starts inherit it, and so know that they are not ranks themselves.
const claimedBy = "PMI_CLAIMED_BY"

// Environ returns the variables that lead a rank to the socket it inherits as fd.
func Environ(rank, size, fd int) []string {
	return []string{"PMI_RANK=" + strconv.Itoa(rank), "PMI_SIZE=" + strconv.Itoa(size), "PMI_FD=" + strconv.Itoa(fd)}
}

// FromEnv connects to the launcher that started this process. Without one it returns nil, nil.
func FromEnv() (*Client, error) {
	self := strconv.Itoa(os.Getpid())
	if os.Getenv("PMI_FD") == "" {
		switch os.Getenv(claimedBy) {
		case "":
			return nil, foreignLauncher(os.Getenv)
		case self:
			return nil, errors.New("this process has already joined its job, and can do so only once")
		default:
			return nil, nil
		}
	}
	var fd, rank, size int
	for name, field := range map[string]*int{"PMI_FD": &fd, "PMI_RANK": &rank, "PMI_SIZE": &size} {
		n, err := strconv.Atoi(os.Getenv(name))
		if err != nil || n < 0 {
			return nil, fmt.Errorf("%s=%q: want a number from 0, set by the launcher", name, os.Getenv(name))
		}
		*field = n
	}
	if rank >= size {
		return nil, fmt.Errorf("PMI_RANK=%d is not below PMI_SIZE=%d", rank, size)
	}
	socket, launcher, err := inherit(fd)
	if err != nil {
		return nil, fmt.Errorf("PMI_FD=%d is not the launcher's socket (%w): a program between the launcher "+
			"and this one must leave that descriptor open; to run alone, unset PMI_FD, PMI_SIZE and OMPI_COMM_WORLD_SIZE", fd, err)
	}
	if err := errors.Join(os.Unsetenv("PMI_FD"), os.Setenv(claimedBy, self)); err != nil {
		return nil, err
	}
	c, err := NewClient(socket, rank, size)
	if err != nil {
		return nil, err
	}
	c.launcher = launcher
	return c, nil
}

// foreignLauncher returns an error if this process is one of several tasks, which
// would otherwise each run as a job of one rank.
func foreignLauncher(getenv func(string) string) error {
	const (
		slurm = "use srun --mpi=pmi2, or rankrun inside the allocation"
		other = "use rankrun, MPICH's mpiexec or srun --mpi=pmi2"
	)
	if getenv("PMI_PORT") != "" {
		return errors.New("the launcher offers PMI on a port (PMI_PORT), not on a descriptor (PMI_FD): drop -pmi-port, or " + other)
	}
	// The innermost launcher comes first: mpirun may itself run in a Slurm step.
	for _, l := range []struct{ variable, launcher, fix string }{
		{"OMPI_COMM_WORLD_SIZE", "Open MPI's mpirun", other},
		{"PMI_SIZE", "a launcher", other},
		{"SLURM_STEP_NUM_TASKS", "srun", slurm},
	} {
		switch n, _ := strconv.Atoi(getenv(l.variable)); {
		case n == 1:
			return nil
		case n > 1:
			return fmt.Errorf("started by %s as one of %d tasks (%s), without PMI-1 to reach the others: %s", l.launcher, n, l.variable, l.fix)
		}
	}
	if getenv("PMIX_RANK") != "" {
		return errors.New("started by a launcher that offers only PMIx (PMIX_RANK is set): " + other)
	}
	return nil
}
