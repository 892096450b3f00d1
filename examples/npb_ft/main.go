// Npb_ft solves the FT problem of the NAS Parallel Benchmarks: a diffusion equation
// in three dimensions, by Fourier transforms.
//
//	rankrun -n 4 ./examples/npb_ft -grid 64x64x64 -steps 6
//
// It prints a checksum for each step. On the grids of NASA's classes S (64x64x64),
// W (128x128x32) and A (256x256x128), it fails if one differs from the published value.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math/cmplx"
	"os"
	"strconv"
	"strings"

	"github.com/rankwire/rankwire/mpi"
)

const (
	tolerance = 1e-12 // relative, as in NASA's own check
	maxSide   = 1 << 16
	maxPoints = 1 << 28 // on one rank, which then holds 12 GiB
)

type grid struct{ nx, ny, nz int }

func main() {
	mpi.Main(func(world *mpi.Comm) error { return run(world, os.Args[1:], os.Stdout) })
}

func run(world *mpi.Comm, args []string, out io.Writer) error {
	g, steps, err := parse(args, world.Size())
	if err != nil {
		if world.Rank() != 0 {
			return nil // one rank's complaint is enough
		}
		if errors.Is(err, flag.ErrHelp) {
			_, err = fmt.Fprintln(out, "usage: npb_ft [-grid 64x64x64] [-steps 6]")
		}
		return err
	}
	return solve(world, g, steps, func(step int, sum complex128) error {
		fmt.Fprintf(out, "checksum %d %#.13g %#.13g\n", step, real(sum), imag(sum))
		return verify(g, step, sum)
	})
}

func parse(args []string, ranks int) (g grid, steps int, err error) {
	g = grid{64, 64, 64}
	flags := flag.NewFlagSet("npb_ft", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Func("grid", "the sides", g.set)
	flags.IntVar(&steps, "steps", 6, "the number of time steps")
	switch err = flags.Parse(args); {
	case err != nil:
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q: npb_ft takes only -grid and -steps", flags.Arg(0))
	case steps < 1:
		err = fmt.Errorf("-steps is %d, and must be at least 1", steps)
	case g.ny%ranks != 0 || g.nz%ranks != 0:
		err = fmt.Errorf("the number of ranks, %d, must divide the last two sides of -grid, %d and %d", ranks, g.ny, g.nz)
	case g.nx*g.ny*g.nz/ranks > maxPoints:
		err = fmt.Errorf("-grid gives each rank %d points, and the limit is %d: use more ranks", g.nx*g.ny*g.nz/ranks, maxPoints)
	}
	return g, steps, err
}

func (g *grid) set(text string) (err error) {
	sides := strings.Split(strings.ToLower(text), "x")
	if len(sides) != 3 {
		return errors.New("want three sides, such as 64x64x64")
	}
	for i, n := range []*int{&g.nx, &g.ny, &g.nz} {
		if *n, err = strconv.Atoi(strings.TrimSpace(sides[i])); err != nil || *n < 1 || *n > maxSide {
			return fmt.Errorf("%q is not a side from 1 to %d", sides[i], maxSide)
		}
	}
	return nil
}

// verify compares a checksum with NASA's, where there is one.
func verify(g grid, step int, sum complex128) error {
	known := published(g)
	if step > len(known) || cmplx.Abs(sum/known[step-1]-1) <= tolerance {
		return nil
	}
	return fmt.Errorf("the checksum of step %d is %.13g, and NASA's is %.13g", step, sum, known[step-1])
}

func published(g grid) []complex128 {
	return map[grid][]complex128{
		{64, 64, 64}: {
			554.6087004964 + 484.5363331978i, 554.6385409189 + 486.5304269511i, 554.6148406171 + 488.3910722336i,
			554.5423607415 + 490.1273169046i, 554.4255039624 + 491.7475857993i, 554.2683411902 + 493.2597244941i,
		},
		{128, 128, 32}: {
			567.3612178944 + 529.3246849175i, 563.1436885271 + 528.2149986629i, 559.4024089970 + 527.0996558037i,
			556.0698047020 + 526.0027904925i, 553.0898991250 + 524.9400845633i, 550.4159734538 + 523.9212247086i,
		},
		{256, 256, 128}: {
			504.6735008193 + 511.4047905510i, 505.9412319734 + 509.8809666433i, 506.9376896287 + 509.8144042213i,
			507.7892868474 + 510.1336130759i, 508.5233095391 + 510.4914655194i, 509.1487099959 + 510.7917842803i,
		},
	}[g]
}
