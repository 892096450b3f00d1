package main

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/rankwire/rankwire/mpi"
)

// maxGap is the most that one index of a mesh's boundary lies after the last.
const maxGap = 7

func irregular(count int, random uint32) []int {
	indices, at := make([]int, count), -1
	for i := range indices {
		random = random*22695477 + 1
		at += 1 + int(random>>16)%maxGap
		indices[i] = at
	}
	return indices
}

// mesh is the halo of an unstructured mesh: scattered cells go to scattered ghosts of the next rank.
func mesh(j *job) (step, after func() error, err error) {
	count := max(j.n/8, 1)
	boundary, ghosts := irregular(count, 1), irregular(count, 2)
	out, in := make([]byte, 8*(boundary[count-1]+1)), make([]byte, 8*(ghosts[count-1]+1))
	own, theirs := elements[int64](out), elements[int64](in)
	for i := range own {
		own[i] = int64(j.Rank())<<32 | int64(i)
	}
	from, fromErr := mpi.Indexed(own, boundary)
	into, intoErr := mpi.Indexed(theirs, ghosts)
	swap := mpi.HaloInit(j.Comm, []mpi.Part[int64]{{Rank: j.previous, View: into}}, []mpi.Part[int64]{{Rank: j.next, View: from}})
	step = func() error {
		write(out)
		if err := swap.Start(); err != nil {
			return err
		}
		_, err := swap.Wait()
		read(in)
		return err
	}
	return step, func() error {
		for i, ghost := range ghosts {
			if want := own[boundary[i]] + int64(j.previous-j.Rank())<<32; theirs[ghost] != want {
				return fmt.Errorf("ghost %d is %#x, and must be %#x", i, theirs[ghost], want)
			}
		}
		return swap.Free()
	}, cmp.Or(fromErr, intoErr)
}

// migrate hands particles to both neighbours, which know neither who sends nor how much.
func migrate(j *job) (step, after func() error, err error) {
	back, forth := bytes.Repeat([]byte{byte(j.Rank())}, j.n), bytes.Repeat([]byte{byte(j.Rank())}, j.n)
	leaving := map[int][]byte{j.previous: back, j.next: forth}
	var arrived map[int][]byte
	step = func() (err error) {
		write(back)
		write(forth)
		arrived, err = mpi.Exchange(j.Comm, leaving)
		for _, particles := range arrived {
			read(particles)
		}
		return err
	}
	return step, func() error {
		for from := range leaving {
			want := bytes.Clone(back)
			for i := range want {
				want[i] += byte(from - j.Rank())
			}
			if !bytes.Equal(arrived[from], want) || len(arrived) != len(leaving) {
				return fmt.Errorf("the particles from rank %d are not those that it sent", from)
			}
		}
		return nil
	}, nil
}
