//go:build libmpi

package libmpi_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/mpi"
)

func runRank(world *mpi.Comm, args []string) error {
	switch args[0] {
	case "mismatch":
		return mismatch(world, args[1])
	case "parent":
		both := must(mpi.Spawn(world, 2, []string{args[1], "child"}, 0))
		for range 2 {
			rank := make([]int32, 1)
			fmt.Println("rank", must(mpi.Recv(both, rank, mpi.AnySource, 0)).Source, "is child", rank[0])
		}
		return share(must(both.Split(0, 0)))
	}
	if err := share(world); err != nil {
		return err
	}
	return share(must(must(world.Dup()).Split(world.Rank()%2, -world.Rank())))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// share has a twin in each other language.
func share(c *mpi.Comm) error {
	me, n := c.Rank(), c.Size()
	in, large, three := make([]float64, 1), slices.Repeat([]float64{float64(me)}, 300000), []int64{int64(me), int64(me + 1), int64(me + 2)}
	all, ranks, most, blocks, own := make([]int32, n), make([]int32, n), make([]int32, 1), make([]int32, n*(n+1)/2), slices.Repeat([]int32{int32(me)}, me+1)
	counts, ones := make([]int, n), slices.Repeat([]int{1}, n)
	for i := range counts {
		counts[i] = i + 1
	}
	must(mpi.Sendrecv(c, []float64{float64(me) + 0.5}, (me+1)%n, 7, in, mpi.AnySource, 7))
	err := errors.Join(
		mpi.Allreduce(c, large, large, mpi.Sum),
		mpi.Bcast(c, three, n-1),
		mpi.Allgather(c, all, own[:1]),
		mpi.Alltoall(c, all, all),
		mpi.ReduceScatter(c, most, all, mpi.Max),
		mpi.WaitAll(mpi.Iallgatherv(c, blocks, own, counts)),
		mpi.WaitAll(mpi.Igatherv(c, blocks, own, counts, 0)),
		mpi.ReduceScatterv(c, own, blocks, counts, mpi.Sum),
		mpi.WaitAll(mpi.Ialltoallv(c, ranks, all, ones, ones)),
		c.Barrier(),
	)
	got := fmt.Sprint(in[0], large[len(large)-1], three, all[n-1], most[0], own[me], ranks[n-1])
	if want := fmt.Sprint(float64((me+n-1)%n)+0.5, n*(n-1)/2, []int{n - 1, n, n + 1}, me, n-1, n*me, n-1); err == nil && got != want {
		return fmt.Errorf("got %s, want %s", got, want)
	}
	return err
}

func threeLanguages(flags ...string) []string {
	return slices.Concat(flags, []string{"-n", "2"}, goRank, []string{"mixed", ":", "-n", "2", cRank, "mixed", ":", "-n", "2", python, "testdata/rank.py"})
}

func TestThreeLanguagesShareAWorld(t *testing.T) {
	for _, flags := range []string{"", "--check", "--btl cci-tcp -x RANKWIRE_IF_INCLUDE=lo --encrypt"} {
		assert.Empty(t, job(t, 0, threeLanguages(strings.Fields(flags)...)...), flags)
	}
}

func TestStatisticsAndTracesNameTheCallsOfC(t *testing.T) {
	trace := filepath.Join(t.TempDir(), "trace.json")
	assert.Regexp(t, `\n *MPI_Bcast +\d+`, job(t, 0, threeLanguages("--stats", "--trace", trace)...))
	text, err := os.ReadFile(trace)
	require.NoError(t, err)
	assert.Contains(t, string(text), `"MPI_Allreduce_c"`, "mpi4py calls the _c forms")
}

func TestAStallReportNamesTheCallOfC(t *testing.T) {
	assert.Regexp(t, `every rank is waiting(?s:.*)MPI_Recv +a message from .* 9 `, job(t, 1, "--check", "--stall", "0.2", "-n", "2", cRank, "stall"))
}

func mismatch(c *mpi.Comm, call string) (err error) {
	switch two := []int64{1, 1}; call {
	case "Allgatherv":
		_, _, err = mpi.Allgatherv(c, nil, two[:1])
	case "Gatherv":
		_, _, err = mpi.Gatherv(c, nil, two[:1], 1)
	case "Scatterv":
		_, err = mpi.Scatterv(c, nil, two, []int{1, 1}, 0)
	case "Alltoallv":
		_, _, err = mpi.Alltoallv(c, nil, two, []int{1, 1})
	case "Window":
		_, err = mpi.WindowOver(c, two)
	case "int":
		err = mpi.Send(c, []int{1}, 1, 0)
	case "struct":
		err = mpi.Send(c, []struct {
			a int64
			b float64
		}{{1, 1}}, 1, 0)
	default:
		err = mpi.SendValue(c, map[int]int{1: 1}, 1, 0)
	}
	return err
}

func TestACallWithoutATwinFails(t *testing.T) {
	for _, call := range []string{"Allgatherv", "Gatherv", "Scatterv", "Alltoallv", "Window", "int", "struct", "value"} {
		flags := []string{"-n", "1"}
		if call == "Window" {
			flags = append(flags, "--check", "--stall", "0.2") // the ranks only wait for each other
		}
		output := job(t, 1, slices.Concat(flags, goRank, []string{"mismatch", call, ":", "-n", "1", cRank, "mismatch", call})...)
		assert.Regexp(t, `differ|bytes of .* came|revoked|stall`, output, call)
		assert.NotContains(t, output, "it succeeded", call)
	}
}

func TestGoSpawnsRanksOfC(t *testing.T) {
	output := job(t, 0, slices.Concat([]string{"-n", "1"}, goRank, []string{"parent", cRank})...)
	assert.ElementsMatch(t, []string{"rank 1 is child 0\n", "rank 2 is child 1\n"}, slices.Collect(strings.Lines(output)))
}

func TestTheExampleHasWorkersInPython(t *testing.T) {
	const example = "../../../examples/python"
	assert.Equal(t, "π is about 3.141592654, from 100 tasks on 3 workers\n", job(t, 0, "--check", "-n", "1", example, ":", "-n", "3", python, example+"/worker.py"))
}
