// Jacobi lets heat spread over a square plate, whose top edge is hot and whose
// other edges are cold, and draws the result.
//
//	rankrun -n 4 ./examples/jacobi -size 256 -steps 10000 -out plate.png
//
// The picture is the same on any number of ranks.
package main

import (
	"errors"
	"flag"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"io"
	"os"

	"github.com/rankwire/rankwire/mpi"
)

const maxSize = 1 << 14

type options struct {
	size, steps int
	out         string
}

func main() {
	mpi.Main(func(world *mpi.Comm) error { return run(world, os.Args[1:], os.Stdout) })
}

func run(world *mpi.Comm, args []string, out io.Writer) error {
	opt, err := parse(args, world.Size())
	switch {
	case err != nil && world.Rank() != 0:
		return nil // one rank's complaint is enough
	case errors.Is(err, flag.ErrHelp):
		_, err = fmt.Fprintln(out, "usage: jacobi [-size 256] [-steps 10000] [-out plate.png]")
		return err
	case err != nil:
		return err
	}
	plate, err := solve(world, opt.size, opt.steps)
	if err != nil || world.Rank() != 0 {
		return err
	}
	fmt.Fprintf(out, "the centre is at %.6f after %d steps\n", plate[opt.size/2*(opt.size+1)], opt.steps)
	return draw(opt.out, plate, opt.size)
}

func parse(args []string, ranks int) (opt options, err error) {
	flags := flag.NewFlagSet("jacobi", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.IntVar(&opt.size, "size", 256, "the cells along each side")
	flags.IntVar(&opt.steps, "steps", 10000, "the number of iterations")
	flags.StringVar(&opt.out, "out", "plate.png", "the picture to write")
	dims, err := mpi.BalancedDims(ranks, []int{0, 0})
	switch err = errors.Join(err, flags.Parse(args)); {
	case err != nil:
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q: jacobi takes only -size, -steps and -out", flags.Arg(0))
	case opt.size < dims[0] || opt.size > maxSize:
		err = fmt.Errorf("-size is %d, and on %d by %d ranks must be from %d to %d", opt.size, dims[0], dims[1], dims[0], maxSize)
	case opt.steps < 0:
		err = fmt.Errorf("-steps is %d, and may not be negative", opt.steps)
	}
	return opt, err
}

// draw shades from black, through red and yellow, to white.
func draw(path string, plate []float64, size int) error {
	picture := image.NewRGBA(image.Rect(0, 0, size, size))
	for i, heat := range plate {
		level := func(from float64) uint8 { return uint8(255 * min(max(3*heat-from, 0), 1)) }
		picture.SetRGBA(i%size, i/size, color.RGBA{level(0), level(1), level(2), 255})
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(png.Encode(file, picture), file.Close())
}
