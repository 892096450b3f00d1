// Patterns times the ways in which applications communicate. ../patterns.c has them in C.
//
//	rankrun -n 2 ./bench/patterns -test halo -sizes 64,4096
//
// It prints the rows "test,bytes,usec", by the method of ../harness.h.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/rankwire/rankwire/mpi"
)

// pattern returns its step, and what to do after the last one, which may be nil.
type pattern func(j *job) (step, after func() error, err error)

var patterns = map[string]struct {
	pattern
	operations int // in a step
}{
	"halo": {halo, 1}, "column": {column, 1}, "face": {face, 1}, "farm": {farm, 1},
	"touch": {touch, 2}, "mixed": {mixed, 2 * mixedSizes}, "cold": {cold, 2}, "listener": {listener, 2},
	"sum": {sum, 1}, "buckets": {buckets, gradients}, "allgather": {allgather, 1}, "shuffle": {shuffle, 1},
	"put": {put, 1}, "counter": {counter, 1}, "mesh": {mesh, 1}, "migrate": {migrate, 1},
}

// job is a rank's place in a ring, and the size to time.
type job struct {
	*mpi.Comm
	previous, next int
	n              int
}

func main() {
	name := flag.String("test", "halo", "the pattern")
	sizes := flag.String("sizes", "4096", "message sizes in bytes, with commas between them")
	flag.Parse()
	mpi.Main(func(world *mpi.Comm) error {
		chosen, known := patterns[*name]
		rank, ranks := world.Rank(), world.Size()
		switch {
		case !known:
			return fmt.Errorf("there is no pattern %q", *name)
		case ranks < 2:
			return errors.New("this needs two ranks or more")
		case rank == 0:
			fmt.Println("test,bytes,usec")
		}
		for size := range strings.SplitSeq(*sizes, ",") {
			n, err := strconv.ParseUint(size, 10, 26)
			if err != nil {
				return fmt.Errorf("-sizes: %w", err)
			}
			j := &job{world, (rank + ranks - 1) % ranks, (rank + 1) % ranks, int(n)}
			seconds, err := j.secondsPerStep(chosen.pattern)
			if err != nil {
				return err
			}
			if rank == 0 {
				fmt.Printf("%s,%d,%.4f\n", *name, n, seconds*1e6/float64(chosen.operations))
			}
		}
		return nil
	})
}

func (j *job) secondsPerStep(p pattern) (float64, error) {
	const batches, leastSeconds = 9, 0.01
	step, after, err := p(j)
	if err != nil {
		return 0, err
	}
	if _, err := j.batch(step, 2); err != nil { // this connects the peers
		return 0, err
	}
	var times []float64
	for steps := 1; len(times) <= batches; {
		seconds, err := j.batch(step, steps)
		if err != nil {
			return 0, err
		}
		if times == nil && seconds < leastSeconds {
			steps *= 2
		} else {
			times = append(times, seconds/float64(steps))
		}
	}
	if after != nil {
		err = after()
	}
	return slices.Sorted(slices.Values(times[1:]))[batches/2], err
}

// batch returns the time of the slowest rank.
func (j *job) batch(step func() error, steps int) (float64, error) {
	err := j.Barrier()
	start := time.Now()
	for i := 0; i < steps && err == nil; i++ {
		err = step()
	}
	if err != nil {
		return 0, err
	}
	return mpi.AllreduceValue(j.Comm, time.Since(start).Seconds(), mpi.Max)
}

const cacheLine = 64

// buffers returns two of n bytes, whose pages are in place.
func buffers(n int) (out, in []byte) { return bytes.Repeat([]byte{1}, n), bytes.Repeat([]byte{1}, n) }

// write and read stand for the program's computing, which moves every line into its own cache.
func write(b []byte) {
	for at := 0; at < len(b); at += cacheLine {
		b[at]++
	}
}

func read(b []byte) {
	total := checksum
	for at := 0; at < len(b); at += cacheLine {
		total += b[at]
	}
	checksum = total
}

// checksum keeps the compiler from dropping the reads.
var checksum byte

func elements[T float32 | float64 | int64](b []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b))/unsafe.Sizeof(T(0)))
}
