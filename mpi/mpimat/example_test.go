package mpimat_test

import (
	"fmt"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpimat"
	"gonum.org/v1/gonum/mat"
)

// Each rank multiplies some rows of a matrix by a vector.
func Example() {
	mpi.Main(func(world *mpi.Comm) error {
		var a, rows mat.Dense
		var x, part, y mat.VecDense
		if world.Rank() == 0 {
			a.CloneFrom(mat.NewDense(3, 2, []float64{1, 2, 3, 4, 5, 6}))
			x.CloneFromVec(mat.NewVecDense(2, []float64{10, 1}))
		}
		if err := mpimat.ScatterRows(world, &rows, &a, 0); err != nil {
			return err
		}
		if err := mpimat.Bcast(world, &x, 0); err != nil {
			return err
		}
		if !rows.IsEmpty() {
			part.MulVec(&rows, &x)
		}
		if err := mpimat.GatherRows(world, &y, &part, 0); err != nil {
			return err
		}
		if world.Rank() == 0 {
			fmt.Println(y.RawVector().Data)
		}
		return nil
	})
	// Output: [12 34 56]
}
