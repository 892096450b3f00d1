package mpitest_test

import (
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
)

func Example() {
	// Only go test can make a *testing.T, so name this function Test… in a test file.
	_ = everyRankGetsTheSum
}

func everyRankGetsTheSum(t *testing.T) {
	mpitest.Options{Check: true}.Run(t, 4, func(t *testing.T, world *mpi.Comm) {
		sum, err := mpi.AllreduceValue(world, world.Rank(), mpi.Sum)
		if err != nil {
			t.Fatal(err)
		}
		if sum != 0+1+2+3 {
			t.Errorf("the sum is %d", sum)
		}
	})
}
