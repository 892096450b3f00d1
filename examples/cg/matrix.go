package main

import (
	"maps"
	"slices"
	"sort"

	"github.com/rankwire/rankwire/mpi"
)

// entry is an element of the matrix, off its diagonal. All of those are -1.
type entry struct{ Row, Column int }

// matrix is this rank's rows of the Laplacian of an irregular graph, plus a little on the diagonal.
type matrix struct {
	first   int       // the first of those rows
	columns [][]int   // of each row's entries, as indices of vector
	vector  []float64 // this rank's elements, and then those of others that it needs
	halo    mpi.Request
}

const shift = 0.01

// firstRow divides n rows among the ranks.
func firstRow(c *mpi.Comm, n, rank int) int { return n * rank / c.Size() }

// links gives the nodes that node i has edges to: the next, and for some a distant one.
func links(n, i int) []int {
	if i%7 == 0 {
		return []int{(i + 1) % n, (i*i + 3) % n}
	}
	return []int{(i + 1) % n}
}

func newMatrix(c *mpi.Comm, n int) (*matrix, error) {
	owner := func(row int) int {
		return sort.Search(c.Size(), func(rank int) bool { return row < firstRow(c, n, rank+1) })
	}
	first, end := firstRow(c, n, c.Rank()), firstRow(c, n, c.Rank()+1)

	// An edge makes an entry in two rows, whose owners do not know that it will come.
	made := map[int][]entry{}
	for i := first; i < end; i++ {
		for _, j := range links(n, i) {
			made[c.Rank()] = append(made[c.Rank()], entry{i, j})
			made[owner(j)] = append(made[owner(j)], entry{j, i})
		}
	}
	came, err := mpi.Exchange(c, made)
	if err != nil {
		return nil, err
	}

	// Each column of another rank's gets a place after this rank's own.
	m := &matrix{first: first, columns: make([][]int, end-first)}
	places, wanted, ghosts := map[int]int{}, map[int][]int{}, map[int][]int{}
	for _, from := range slices.Sorted(maps.Keys(came)) {
		for _, e := range came[from] {
			rank := owner(e.Column)
			place, known := places[e.Column]
			if rank == c.Rank() {
				place = e.Column - first
			} else if !known {
				place = end - first + len(places)
				places[e.Column] = place
				wanted[rank] = append(wanted[rank], e.Column-firstRow(c, n, rank))
				ghosts[rank] = append(ghosts[rank], place)
			}
			m.columns[e.Row-first] = append(m.columns[e.Row-first], place)
		}
	}
	m.vector = make([]float64, end-first+len(places))

	// The owners learn which of their elements to send at every step.
	asked, err := mpi.Exchange(c, wanted)
	if err != nil {
		return nil, err
	}
	send, err := parts(m.vector, asked)
	if err != nil {
		return nil, err
	}
	recv, err := parts(m.vector, ghosts)
	if err != nil {
		return nil, err
	}
	m.halo = mpi.HaloInit(c, recv, send)
	return m, nil
}

func parts(vector []float64, indices map[int][]int) (all []mpi.Part[float64], err error) {
	for rank, list := range indices {
		view, err := mpi.Indexed(vector, list)
		if err != nil {
			return nil, err
		}
		all = append(all, mpi.Part[float64]{Rank: rank, View: view})
	}
	return all, nil
}

// multiply sets dst to the matrix times src.
func (m *matrix) multiply(dst, src []float64) error {
	copy(m.vector, src)
	if err := m.halo.Start(); err != nil {
		return err
	}
	if _, err := m.halo.Wait(); err != nil {
		return err
	}
	for i, columns := range m.columns {
		dst[i] = (shift + float64(len(columns))) * src[i]
		for _, j := range columns {
			dst[i] -= m.vector[j]
		}
	}
	return nil
}
