// Taskfarm counts primes. Rank 0 hands out ranges of numbers, and works on some itself.
//
//	rankrun -n 4 --keep-going ./examples/taskfarm -below 20000000 -tasks 200
//
// That takes long enough to kill any of the other ranks, and their tasks go to those that are left.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/rankwire/rankwire/mpi"
)

const maxBelow, maxTasks = 1 << 40, 1 << 20

func main() {
	mpi.Main(func(world *mpi.Comm) error { return run(world, os.Args[1:], os.Stdout, countPrimes) })
}

func run(world *mpi.Comm, args []string, out io.Writer, do func(task) int) error {
	if world.Rank() != 0 {
		return work(world, do)
	}
	below, tasks, err := parse(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(out, "usage: taskfarm [-below 1000000] [-tasks 200]")
		return dismiss(world)
	}
	if err != nil {
		return err
	}
	todo := make([]task, tasks)
	for i := range todo {
		todo[i] = task{From: i * below / tasks, To: (i + 1) * below / tasks}
	}
	total, err := manage(world, todo, do)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%d primes below %d\n", total, below)
	return dismiss(world)
}

func parse(args []string) (below, tasks int, err error) {
	flags := flag.NewFlagSet("taskfarm", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.IntVar(&below, "below", 1_000_000, "where the count ends")
	flags.IntVar(&tasks, "tasks", 200, "the number of ranges")
	switch err = flags.Parse(args); {
	case err != nil:
	case flags.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q: taskfarm takes only -below and -tasks", flags.Arg(0))
	case below < 0 || below > maxBelow:
		err = fmt.Errorf("-below is %d, and must be from 0 to %d", below, maxBelow)
	case tasks < 1 || tasks > maxTasks:
		err = fmt.Errorf("-tasks is %d, and must be from 1 to %d", tasks, maxTasks)
	}
	return below, tasks, err
}

// countPrimes tries divisors, so that later ranges take longer.
func countPrimes(t task) (count int) {
	for n := max(t.From, 2); n < t.To; n++ {
		divisor := 2
		for divisor*divisor <= n && n%divisor != 0 {
			divisor++
		}
		if divisor*divisor > n {
			count++
		}
	}
	return count
}
