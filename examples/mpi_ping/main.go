// Mpi_ping measures latency and bandwidth.
//
//	rankrun -n 2 ./examples/mpi_ping -test stream -sizes 8,16k,1M
//
// A row's time is the median, over nine batches of at least 10 ms, of the slowest
// rank's time for one operation.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot/plotter"

	"github.com/rankwire/rankwire/mpi"
)

const maxSize = 1 << 36

type options struct {
	test   test
	sizes  []int
	verify bool
	alloc  bool
	csv    bool
	plot   string
}

func main() {
	mpi.Main(func(world *mpi.Comm) error { return run(world, os.Args[1:], os.Stdout) })
}

func run(world *mpi.Comm, args []string, out io.Writer) error {
	if world.Rank() != 0 {
		out = io.Discard
	}
	opt, err := parse(args, out)
	switch {
	case errors.Is(err, flag.ErrHelp), err != nil && world.Rank() != 0:
		return nil // one rank's complaint is enough
	case err != nil:
		return err
	case world.Size() < 2:
		return errors.New("mpi_ping needs two or more ranks: start it with rankrun -n 2")
	}
	layout, header := "%-10s %10s %12s %10s  %-9s %s\n", []any{"test", "bytes", "usec", "MB/s", "transport", "protocol"}
	if opt.csv {
		layout, header[3] = "%s,%s,%s,%s,%s,%s\n", "mb_per_s"
	}
	fmt.Fprintf(out, layout, header...)
	var points plotter.XYs
	for _, size := range opt.sizes {
		usec, err := measure(world, opt, size)
		if err != nil {
			return err
		}
		moved := opt.test.moved(size)
		transport, protocol := world.Route(1, moved)
		fmt.Fprintf(out, layout, opt.test.name, strconv.Itoa(size),
			fmt.Sprintf("%.4f", usec), fmt.Sprintf("%.1f", float64(moved)/usec), transport, protocol)
		points = append(points, plotter.XY{X: float64(size), Y: usec})
	}
	if opt.plot == "" || world.Rank() != 0 {
		return nil
	}
	transport, _ := world.Route(1, 0)
	return writePlot(opt.plot, fmt.Sprintf("%s test, %d ranks, %s", opt.test.name, world.Size(), transport), points)
}

func parse(args []string, help io.Writer) (options, error) {
	all := tests()
	var names []string
	for _, t := range all {
		names = append(names, t.name)
	}
	opt := options{test: all[0]}
	flags := flag.NewFlagSet("mpi_ping", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Func("test", "the `name` of a test: "+strings.Join(names, ", ")+" (default latency)", func(name string) error {
		i := slices.Index(names, name)
		if i < 0 {
			return fmt.Errorf("want one of %s", strings.Join(names, ", "))
		}
		opt.test = all[i]
		return nil
	})
	flags.Func("sizes", "a `list` of message sizes, such as 8,16k,1M (default 0 to 16M)", func(list string) (err error) {
		opt.sizes, err = parseSizes(list)
		return err
	})
	flags.Func("format", "`table` or csv (default table)", func(format string) error {
		if opt.csv = format == "csv"; !opt.csv && format != "table" {
			return errors.New("want table or csv")
		}
		return nil
	})
	flags.BoolVar(&opt.verify, "verify", false, "check every byte of every message; the times then include that")
	flags.BoolVar(&opt.alloc, "alloc", false, "take the buffers from mpi.Alloc, not from make")
	flags.StringVar(&opt.plot, "plot", "", "draw time and bandwidth in a .png, .svg or .pdf `file`")
	err := flags.Parse(args)
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q: mpi_ping takes only flags", flags.Arg(0))
	}
	if err != nil {
		flags.SetOutput(help)
		flags.PrintDefaults()
	}
	if opt.sizes == nil {
		opt.sizes = []int{0}
		for size := 1; opt.test.element > 0 && size <= 16<<20; size *= 4 {
			opt.sizes = append(opt.sizes, size)
		}
	}
	if err == nil && opt.plot != "" {
		err = checkPlot(opt.plot, opt.sizes)
	}
	return opt, err
}

func parseSizes(list string) ([]int, error) {
	var sizes []int
	for item := range strings.SplitSeq(list, ",") {
		text := strings.ToLower(strings.TrimSpace(item))
		digits := strings.TrimRight(text, "kmgib")
		unit := strings.TrimSuffix(strings.TrimSuffix(text[len(digits):], "b"), "i")
		shift, known := map[string]int{"": 0, "k": 10, "m": 20, "g": 30}[unit]
		n, err := strconv.Atoi(digits)
		if err != nil || !known || n < 0 || n > maxSize>>shift {
			return nil, fmt.Errorf("%q is not a size from 0 to 64G, such as 8, 16k or 1M", item)
		}
		sizes = append(sizes, n<<shift)
	}
	return sizes, nil
}
