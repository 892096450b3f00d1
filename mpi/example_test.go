package mpi_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rankwire/rankwire/mpi"
)

// The examples work on any number of ranks. Their output is that of a world of one.

func Example() {
	mpi.Main(func(world *mpi.Comm) error {
		ranks, err := mpi.AllreduceValue(world, 1, mpi.Sum)
		if err == nil && world.Rank() == 0 {
			fmt.Println("ranks:", ranks)
		}
		return err
	})
	// Output: ranks: 1
}

// Each rank passes structs to the next, round a ring.
func ExampleSendrecv() {
	type particle struct{ X, Y float64 }
	mpi.Main(func(world *mpi.Comm) error {
		n, rank := world.Size(), world.Rank()
		leaving, arriving := []particle{{1, 2}, {3, 4}}, make([]particle, 10)
		status, err := mpi.Sendrecv(world, leaving, (rank+1)%n, 0, arriving, (rank+n-1)%n, 0)
		fmt.Println(arriving[:status.Count])
		return err
	})
	// Output: [{1 2} {3 4}]
}

// Rank 0 takes a message from every rank, in the order that they come.
func ExampleRecv() {
	mpi.Main(func(world *mpi.Comm) error {
		sending := mpi.Isend(world, []int32{10, 20}, 0, 7)
		buf := make([]int32, 100)
		for i := 0; world.Rank() == 0 && i < world.Size(); i++ {
			status, err := mpi.Recv(world, buf, mpi.AnySource, mpi.AnyTag)
			if err != nil {
				return err
			}
			fmt.Printf("%+v %v\n", status, buf[:status.Count])
		}
		return mpi.WaitAll(sending)
	})
	// Output: {Source:0 Tag:7 Count:2} [10 20]
}

func ExampleSendValue() {
	mpi.Main(func(world *mpi.Comm) error {
		n, sent := world.Size(), make(chan error, 1)
		go func() { sent <- mpi.SendValue(world, map[string][]int{"primes": {2, 3, 5}}, (world.Rank()+1)%n, 0) }()
		lists, _, err := mpi.RecvValue[map[string][]int](world, mpi.AnySource, 0)
		fmt.Println(lists)
		return errors.Join(err, <-sent)
	})
	// Output: map[primes:[2 3 5]]
}

func ExampleRequest_Done() {
	mpi.Main(func(world *mpi.Comm) error {
		everybody := world.Ibarrier()
		for {
			select {
			case <-everybody.Done():
				fmt.Println("all are here")
				return mpi.WaitAll(everybody)
			case <-time.After(time.Minute):
				fmt.Println("still waiting")
			}
		}
	})
	// Output: all are here
}

func ExampleComm_WithContext() {
	mpi.Main(func(world *mpi.Comm) error {
		ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
		defer cancel()
		_, err := mpi.Recv(world.WithContext(ctx), make([]int, 1), mpi.AnySource, 0)
		fmt.Println(errors.Is(err, context.DeadlineExceeded))
		return nil
	})
	// Output: true
}

// The middle column of a matrix goes to the next rank, with no copy made first.
func ExampleStrided() {
	mpi.Main(func(world *mpi.Comm) error {
		const rows, cols = 2, 3
		matrix, got := []int{1, 2, 3, 4, 5, 6}, make([]int, rows)
		column, err := mpi.Strided(matrix[1:], rows, 1, cols)
		if err != nil {
			return err
		}
		err = mpi.WaitAll(mpi.Irecv(world, got, mpi.AnySource, 0), mpi.IsendView(world, column, (world.Rank()+1)%world.Size(), 0))
		fmt.Println(got)
		return err
	})
	// Output: [2 5]
}

func ExampleBcast() {
	mpi.Main(func(world *mpi.Comm) error {
		weights := make([]float64, 2)
		if world.Rank() == 0 {
			weights = []float64{0.25, 0.75}
		}
		err := mpi.Bcast(world, weights, 0)
		fmt.Println(weights)
		return err
	})
	// Output: [0.25 0.75]
}

// Every rank learns the least cost, and which rank has it.
func ExampleAllreduce() {
	mpi.Main(func(world *mpi.Comm) error {
		best := []mpi.Loc[float64]{{Value: 2.5 + float64(world.Rank()), Index: world.Rank()}}
		err := mpi.Allreduce(world, best, best, mpi.MinLoc)
		fmt.Printf("%+v\n", best[0])
		return err
	})
	// Output: {Value:2.5 Index:0}
}

func ExampleOpOf() {
	type span struct{ Low, High int }
	cover := mpi.OpOf(func(a, b span) span { return span{min(a.Low, b.Low), max(a.High, b.High)} })
	mpi.Main(func(world *mpi.Comm) error {
		whole, err := mpi.AllreduceValue(world, span{10 * world.Rank(), 10*world.Rank() + 9}, cover)
		fmt.Println(whole)
		return err
	})
	// Output: {0 9}
}

// Each rank gives a different number of elements.
func ExampleAllgatherv() {
	mpi.Main(func(world *mpi.Comm) error {
		all, counts, err := mpi.Allgatherv(world, nil, make([]int, world.Rank()+2))
		fmt.Println(all, counts)
		return err
	})
	// Output: [0 0] [2]
}

// The even and the odd ranks each get a communicator.
func ExampleComm_Split() {
	mpi.Main(func(world *mpi.Comm) error {
		half, err := world.Split(world.Rank()%2, 0)
		if err != nil {
			return err
		}
		fmt.Println(world.Rank(), "is", half.Rank(), "of", half.Size())
		return half.Close()
	})
	// Output: 0 is 0 of 1
}

// The ranks form a cylinder: the first dimension has ends, and the second wraps round.
func ExampleComm_Cart() {
	mpi.Main(func(world *mpi.Comm) error {
		grid, err := world.Cart([]int{0, 0}, []bool{false, true})
		if err != nil {
			return err
		}
		defer grid.Close()
		above, _, err := grid.Shift(0, 1)
		fmt.Println(grid.Coords(), "of", grid.Dims(), "is at the top:", above == mpi.ProcNull)
		return err
	})
	// Output: [0 0] of [1 1] is at the top: true
}

// Under rankrun --keep-going, this counts the ranks whichever of them die.
func ExampleComm_Shrink() {
	mpi.Main(func(c *mpi.Comm) error {
		for {
			ranks, err := mpi.AllreduceValue(c, 1, mpi.Sum)
			if err != nil {
				c.Revoke()
			}
			if ok, err := c.Agree(err == nil); ok && err == nil {
				fmt.Println("survivors:", ranks)
				return nil
			}
			if c, err = c.Shrink(); err != nil {
				return err
			}
		}
	})
	// Output: survivors: 1
}

// Each rank draws a ticket from a counter on rank 0.
func ExampleWindow() {
	mpi.Main(func(world *mpi.Comm) error {
		w, err := mpi.NewWindow[int64](world, 1)
		if err != nil {
			return err
		}
		ticket, err := w.FetchAndOp(1, 0, 0, mpi.Sum)
		fmt.Println("ticket", ticket)
		return errors.Join(err, w.Close())
	})
	// Output: ticket 0
}

func ExampleAlloc() {
	mpi.Main(func(world *mpi.Comm) error {
		field, err := mpi.Alloc[float64](world, 1<<20)
		if err != nil {
			return err
		}
		field[0] = 1.5
		err = mpi.Allreduce(world, field, field, mpi.Max)
		fmt.Println(field[:2])
		return errors.Join(err, mpi.Free(world, field))
	})
	// Output: [1.5 0]
}
