package main

import (
	"bytes"
	"encoding/csv"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/require"
)

func TestVerifiedRunStartsWithARendezvous(t *testing.T) {
	for _, args := range []string{"-test latency", "-test touch -alloc", "-test stream", "-test allreduce -alloc"} {
		mpitest.RunProcs(t, 2, func(t *testing.T, world *mpi.Comm) {
			var out bytes.Buffer
			require.NoError(t, run(world, strings.Fields(args+" -verify -format csv -sizes 160k,1"), &out))
			if world.Rank() != 0 {
				require.Zero(t, out.Len())
				return
			}
			rows, err := csv.NewReader(&out).ReadAll()
			require.NoError(t, err)
			require.Len(t, rows, 3)
			require.Equal(t, []string{"test", "bytes", "usec"}, rows[0][:3])
			require.Equal(t, []string{"163840", "1", "eager"}, []string{rows[1][1], rows[2][1], rows[2][5]})
			require.Contains(t, rows[1][5], "rendezvous")
			usec, err := strconv.ParseFloat(rows[1][2], 64)
			require.NoError(t, err)
			require.Positive(t, usec)
		})
	}
}

func TestPatternShowsAnyWrongByteAndAnyOtherMessage(t *testing.T) {
	buf := make([]byte, 4099)
	fill(buf, 1, 7)
	require.NoError(t, check(buf, len(buf), 1, 7))
	require.Error(t, check(buf, len(buf), 1, 8))
	require.Error(t, check(buf, len(buf), 0, 7))
	require.ErrorContains(t, check(buf[1:], len(buf), 1, 7), "has 4098 bytes")
	buf[4098]++
	require.ErrorContains(t, check(buf, len(buf), 1, 7), "byte 4098 of 4099")
}

func TestSizesAsPeopleTypeThem(t *testing.T) {
	sizes, err := parseSizes("0, 8,16k,16KiB ,1M,2mb,1G")
	require.NoError(t, err)
	require.Equal(t, []int{0, 8, 16 << 10, 16 << 10, 1 << 20, 2 << 20, 1 << 30}, sizes)
}

func TestBadFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-test ping": "want one of latency, touch", "-sizes 8,x": `"x" is not a size`, "-sizes -1": "is not a size",
		"-sizes 99999G": "is not a size", "-format json": "want table or csv", "8": "takes only flags",
		"-plot a.txt": "must end in .png", "-plot a.png -sizes 0": "needs a size above 0",
	} {
		_, err := parse(strings.Fields(args), io.Discard)
		require.ErrorContains(t, err, want)
	}
}

func TestPlotIsAPicture(t *testing.T) {
	file := filepath.Join(t.TempDir(), "ping.png")
	mpitest.Run(t, 2, func(t *testing.T, world *mpi.Comm) {
		require.NoError(t, run(world, []string{"-sizes", "0,64", "-plot", file}, io.Discard))
	})
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	picture, err := png.Decode(bytes.NewReader(data))
	require.NoError(t, err)
	require.Greater(t, picture.Bounds().Dx(), picture.Bounds().Dy())
}
