package main

import (
	"cmp"
	"fmt"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpiio"
)

// A checkpoint has the number of rows and of steps, and then x, r and p. Nothing in it depends on the ranks.

func (s *state) save(c *mpi.Comm, name string, n int) error {
	f, err := mpiio.Create(c, name)
	if err != nil {
		return err
	}
	var header []int64
	if c.Rank() == 0 {
		header = []int64{int64(n), int64(s.steps)}
	}
	// After an error the later calls fail too, and the previous checkpoint stays.
	return cmp.Or(mpiio.Write(f, header), mpiio.Write(f, s.x), mpiio.Write(f, s.r), mpiio.Write(f, s.p), f.Close())
}

func (s *state) load(c *mpi.Comm, name string, n int) error {
	f, err := mpiio.Open(c, name)
	if err != nil {
		return err
	}
	defer f.Close()
	header := make([]int64, 2) // every rank reads all of it
	if err := mpiio.ReadBox(f, mpi.Whole(header), []int{2}, []int{0}, []int{2}); err != nil {
		return err
	}
	if header[0] != int64(n) {
		return fmt.Errorf("%s has %d rows, and -rows is %d", name, header[0], n)
	}
	s.steps = int(header[1])
	return cmp.Or(mpiio.Read(f, s.x), mpiio.Read(f, s.r), mpiio.Read(f, s.p))
}
