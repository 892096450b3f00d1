package pmi

import (
	"fmt"
	"os"
	"strconv"
)

// Environ returns the variables that lead a rank to the socket it inherits as fd.
func Environ(rank, size, fd int) []string {
	return []string{"PMI_RANK=" + strconv.Itoa(rank), "PMI_SIZE=" + strconv.Itoa(size), "PMI_FD=" + strconv.Itoa(fd)}
}

// FromEnv connects to the launcher that has set PMI_FD.
func FromEnv() (*Client, error) {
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
	c, err := NewClient(socket, rank, size)
	if err != nil {
		return nil, err
	}
	c.launcher = launcher
	return c, nil
}
