package main

import (
	"image/png"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func serial(size, steps int) []float64 {
	plate := make([]float64, size*size)
	at := func(row, col int) float64 {
		if row < 0 {
			return 1
		}
		if row == size || col < 0 || col == size {
			return 0
		}
		return plate[row*size+col]
	}
	for range steps {
		next := make([]float64, len(plate))
		for i := range next {
			row, col := i/size, i%size
			next[i] = (at(row-1, col) + at(row+1, col) + at(row, col-1) + at(row, col+1)) / 4
		}
		plate = next
	}
	return plate
}

func TestThePlateIsTheSameOnAnyNumberOfRanks(t *testing.T) {
	const steps = 60
	for _, size := range []int{3, 24, 37} {
		want := serial(size, steps)
		for _, ranks := range []int{1, 4, 6} {
			mpitest.Options{Check: true}.Run(t, ranks, func(t *testing.T, world *mpi.Comm) {
				plate, err := solve(world, size, steps)
				require.NoError(t, err)
				if world.Rank() == 0 {
					assert.Equal(t, want, plate)
				}
			})
		}
	}
}

func TestASettledPlateIsDrawnHotAtTheTop(t *testing.T) {
	path := filepath.Join(t.TempDir(), "plate.png")
	var out strings.Builder
	mpitest.Run(t, 2, func(t *testing.T, world *mpi.Comm) {
		assert.NoError(t, run(world, []string{"-size", "9", "-steps", "500", "-out", path}, &out))
	})
	assert.Equal(t, "the centre is at 0.250000 after 500 steps\n", out.String(), "by symmetry, the mean of the four edges")
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	picture, err := png.Decode(file)
	require.NoError(t, err)
	assert.Equal(t, 9, picture.Bounds().Dx())
	_, top, _, _ := picture.At(4, 0).RGBA()
	_, bottom, _, _ := picture.At(4, 8).RGBA()
	assert.Greater(t, top, bottom)
}

func TestAMistakeIsReportedOnce(t *testing.T) {
	for want, args := range map[string][]string{
		"on 2 by 2 ranks must be from 2 to 16384": {"-size", "1"},
		"-steps is -1":              {"-steps", "-1"},
		"not defined: -n":           {"-n", "4"},
		"no such file or directory": {"-steps", "0", "-out", filepath.Join(t.TempDir(), "absent", "plate.png")},
	} {
		errs := make([]error, 4)
		mpitest.Run(t, len(errs), func(_ *testing.T, world *mpi.Comm) { errs[world.Rank()] = run(world, args, io.Discard) })
		assert.ErrorContains(t, errs[0], want)
		assert.Equal(t, make([]error, 3), errs[1:])
	}
}
