package main

import (
	"fmt"
	"io"
	"math"
	"math/big"
	"math/cmplx"
	"strings"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func expectChecksums(t *testing.T, ranks int, g grid, want []complex128) {
	t.Run(fmt.Sprint(g, " on ", ranks), func(t *testing.T) {
		mpitest.Options{Check: true}.Run(t, ranks, func(t *testing.T, world *mpi.Comm) {
			reported := 0
			require.NoError(t, solve(world, g, len(want), func(step int, sum complex128) error {
				reported++
				assert.InEpsilon(t, real(want[step-1]), real(sum), 1e-12)
				assert.InEpsilon(t, imag(want[step-1]), imag(sum), 1e-12)
				return nil
			}))
			if world.Rank() == 0 {
				assert.Equal(t, len(want), reported)
			}
		})
	})
}

func TestChecksumsAreThePublishedOnes(t *testing.T) {
	classS := grid{64, 64, 64}
	for _, ranks := range []int{1, 2, 4, 8} {
		expectChecksums(t, ranks, classS, published(classS))
	}
}

func TestAnyGridAgreesWithASerialSolution(t *testing.T) {
	for ranks, g := range map[int]grid{1: {5, 1, 7}, 2: {1, 2, 2}, 3: {7, 9, 6}, 4: {16, 4, 8}, 5: {3, 5, 15}, 6: {10, 12, 6}} {
		expectChecksums(t, ranks, g, []complex128{serial(g, 1), serial(g, 2), serial(g, 3)})
	}
}

// serial follows the problem's definition, with plain sums in place of FFTs.
func serial(g grid, step int) (sum complex128) {
	n := g.nx * g.ny * g.nz
	sides := [3]int{g.nx, g.ny, g.nz}
	coords := func(i int) [3]int { return [3]int{i % g.nx, i / g.nx % g.ny, i / g.nx / g.ny} }
	wave := func(k, at [3]int) complex128 {
		turns := 0.0
		for d, side := range sides {
			turns += float64(k[d]*at[d]%side) / float64(side)
		}
		return cmplx.Rect(1, 2*math.Pi*turns)
	}
	x := big.NewInt(314159265)
	next := func() float64 {
		x.Mod(x.Mul(x, big.NewInt(5*5*5*5*5*5*5*5*5*5*5*5*5)), big.NewInt(1<<46))
		return float64(x.Int64()) / (1 << 46)
	}
	points := make([]complex128, n)
	for i := range points {
		points[i] = complex(next(), next())
	}
	for i := range n {
		k, square := coords(i), 0
		for d, side := range sides {
			signed := k[d]
			if 2*signed >= side {
				signed -= side
			}
			square += signed * signed
		}
		var coefficient, samples complex128
		for at, v := range points {
			coefficient += v * cmplx.Conj(wave(k, coords(at)))
		}
		for j := 1; j <= 1024; j++ {
			samples += wave(k, [3]int{j, 3 * j, 5 * j})
		}
		sum += coefficient * samples * complex(math.Exp(-4e-6*math.Pi*math.Pi*float64(step*square))/float64(n), 0)
	}
	return sum
}

func TestRankZeroPrintsThirteenDigits(t *testing.T) {
	mpitest.Run(t, 2, func(t *testing.T, world *mpi.Comm) {
		var out strings.Builder
		require.NoError(t, run(world, []string{"-steps", "1"}, &out))
		assert.Equal(t, []string{"checksum 1 554.6087004964 484.5363331978\n", ""}[world.Rank()], out.String())
	})
}

func TestAChecksumThatDiffersFromNASAsIsAnError(t *testing.T) {
	classS := grid{64, 64, 64}
	assert.NoError(t, verify(classS, 6, 554.2683411902+493.2597244941i))
	assert.ErrorContains(t, verify(classS, 6, 554.2683411922+493.2597244941i), "step 6")
	assert.Error(t, verify(classS, 1, cmplx.NaN()))
	assert.NoError(t, verify(classS, 7, 0), "nothing is published for that step")
}

func TestOnlyRankZeroReportsBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"-grid 64x64":             "want three sides",
		"-grid 64x0x64":           `"0" is not a side`,
		"-grid 4x4x3":             "the number of ranks, 2, must divide",
		"-grid 65536x65536x65536": "use more ranks",
		"-steps 0":                "-steps is 0",
		"64":                      `unexpected argument "64"`,
	} {
		mpitest.Run(t, 2, func(t *testing.T, world *mpi.Comm) {
			if err := run(world, strings.Fields(args), io.Discard); world.Rank() == 0 {
				assert.ErrorContains(t, err, want)
			} else {
				assert.NoError(t, err)
			}
		})
	}
}
