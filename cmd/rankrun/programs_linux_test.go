package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/rankwire/rankwire/mpi"
)

// mpiMain runs one of the MPI programs that the tests launch. A comment of one word
// marks a line that reports should name.
func mpiMain(name string, args []string) {
	if name == "survive" && args[1] == "before Init" && os.Getenv("RANKWIRE_RANK") == args[0] {
		die()
	}
	if name == "spawn" {
		spawnMain(args[0], args[1:])
		return
	}
	mpi.Main(func(world *mpi.Comm) error { return programs(args)[name](world) })
}

func programs(args []string) map[string]func(*mpi.Comm) error {
	return map[string]func(*mpi.Comm) error{
		"survive":  func(world *mpi.Comm) error { return survive(world, must(strconv.Atoi(args[0])), args[1]) },
		"outlive":  func(world *mpi.Comm) error { return outlive(world, args) },
		"deadlock": deadlock, "near": near, "flood": flood, "late": late, "idle": idle, "absent": absent,
		"swap": swap, "scribble": scribble, "forget": forget, "unheard": unheard, "computing": computing,
		"differ":  func(world *mpi.Comm) error { return differ(world, args[0]) },
		"overlap": overlap, "scribbleLate": scribbleLate, "scribbleOnHalo": scribbleOnHalo, "interleave": interleave,
		"fence": fence, "scribbleOnAll": scribbleOnAll, "traffic": traffic, "chatter": chatter,
	}
}

func die() {
	check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	select {}
}

// survive has the other ranks wait for any message. None has ever connected to the victim,
// so only the launcher can tell them.
func survive(world *mpi.Comm, victim int, how string) error {
	if world.Rank() == victim {
		switch how {
		case "exit 0":
			os.Exit(0)
		case "exit 3":
			os.Exit(3)
		case "abort":
			world.Abort(5)
		case "host":
			check(syscall.Kill(os.Getppid(), syscall.SIGKILL))
			select {}
		}
		die()
	}
	_, err := mpi.Recv[byte](world, nil, mpi.AnySource, 0)
	if !errors.Is(err, mpi.ErrPeerLost) {
		return fmt.Errorf("want a lost peer, and got %w", err)
	}
	fmt.Println(err)
	rest, err := world.Shrink()
	if err != nil {
		return err
	}
	return rest.Barrier()
}

// outlive waits for the test to end the victims, who wait too.
func outlive(world *mpi.Comm, victims []string) error {
	for _, victim := range victims {
		if _, err := mpi.Recv[byte](world, nil, must(strconv.Atoi(victim)), 0); !errors.Is(err, mpi.ErrPeerLost) {
			return fmt.Errorf("want a lost peer, and got %w", err)
		}
	}
	rest, err := world.Shrink()
	if err == nil && rest.Rank() == 0 {
		fmt.Println(rest.Size(), "survive")
	}
	return err
}

func deadlock(world *mpi.Comm) error {
	_, err := mpi.Recv[int](world, nil, (world.Rank()+1)%world.Size(), 7) // deadlock
	return err
}

func near(world *mpi.Comm) error {
	if world.Rank() == 0 {
		check(mpi.Send(world, []int64{1, 2}, 1, 8))
		return deadlock(world)
	}
	_, err := mpi.Recv(world, make([]int64, 2), 0, 9) // near
	return err
}

func flood(world *mpi.Comm) error {
	for world.Rank() == 0 {
		check(mpi.Send(world, make([]byte, 1024), 1, 3)) // flood
	}
	return world.Barrier() // flooded
}

// late waits until one of its goroutines has read all of standard input.
func late(world *mpi.Comm) error {
	if world.Rank() == 0 {
		go func() {
			must(io.Copy(io.Discard, os.Stdin))
			for rank := range world.Size() {
				check(mpi.Send[int](world, nil, world.Size()-1-rank, 1))
			}
		}()
	}
	r := mpi.Irecv[int](world, nil, mpi.AnySource, mpi.AnyTag)
	_, err := r.Wait() // late
	return err
}

// idle has rank 0 outside MPI until standard input ends.
func idle(world *mpi.Comm) error {
	if world.Rank() == 0 {
		fmt.Println("ready")
		must(io.Copy(io.Discard, os.Stdin))
	}
	return world.Barrier() // idle
}

func absent(world *mpi.Comm) error {
	if world.Rank() == 2 {
		_, err := mpi.Probe[int](world, mpi.AnySource, 7) // elsewhere
		return err
	}
	return world.Barrier() // absent
}

// swap relies on buffering.
func swap(world *mpi.Comm) error {
	check(mpi.Send(world, []int32{1}, 1-world.Rank(), 4)) // swap
	_, err := mpi.Recv(world, []int32{0}, 1-world.Rank(), 4)
	return err
}

func scribble(world *mpi.Comm) error {
	buf := []int64{1}
	if world.Rank() == 1 {
		check(world.Barrier())
		must(mpi.Recv(world, buf, 0, 5))
		return nil
	}
	r := mpi.Isend(world, buf, 1, 5) // scribble
	buf[0]++
	check(world.Barrier())
	must(r.Wait())
	return nil
}

func forget(world *mpi.Comm) error {
	if world.Rank() == 1 {
		mpi.Irecv(world, []int64{0}, 0, 6) // forget
	}
	return nil
}

func unheard(world *mpi.Comm) error {
	if world.Rank() == 0 {
		_ = mpi.Send(world, []int64{0}, 1, 6) // unheard
	}
	return nil
}

// computing has one goroutine wait for several stall times, while another works.
func computing(world *mpi.Comm) error {
	go func() {
		for start := time.Now(); time.Since(start) < time.Second; { //nolint:revive // the loop is the work
		}
		check(mpi.Send[int](world, nil, 0, 0))
	}()
	_, err := mpi.Recv[int](world, nil, 0, 0)
	return err
}

// traffic sends rank 1 three small messages and a large one, which it takes in four ways.
func traffic(world *mpi.Comm) error {
	small, large := make([]byte, 10), make([]byte, 1<<20)
	if world.Rank() == 0 {
		for tag := range 3 {
			check(mpi.Send(world, small, 1, tag)) // small
		}
		return mpi.WaitAll(mpi.Isend(world, large, 1, 3))
	}
	must(mpi.Recv(world, large, mpi.AnySource, 3))
	must(mpi.Irecv(world, small, 0, 2).Wait())
	must(mpi.Recv(world, small, 0, 1))
	done, r := make(chan error), mpi.Irecv(world, small, 0, 0)
	r.OnComplete(func(_ mpi.Status, err error) { done <- err })
	return errors.Join(<-done, mpi.WaitAll(r))
}

const chatterers, chats = 4, 500

// chatter has calls overlap, and sends more than a rank holds of its trace.
func chatter(world *mpi.Comm) error {
	var all sync.WaitGroup
	for tag := range chatterers {
		all.Go(func() {
			for range chats {
				must(mpi.Sendrecv(world, []int{1}, 1-world.Rank(), tag, []int{0}, 1-world.Rank(), tag))
			}
		})
	}
	all.Wait()
	return nil
}

// differ has the last rank make a call that differs from the others' in one way.
func differ(world *mpi.Comm, way string) error {
	dst, src := make([]float64, 4), make([]float64, 4)
	if world.Rank() < world.Size()-1 {
		return mpi.Reduce(world, dst, src, mpi.Sum, 0) // usual
	}
	switch way {
	case "call":
		return world.Barrier() // call
	case "root":
		return mpi.Reduce(world, dst, src, mpi.Sum, 1) // root
	case "op":
		return mpi.Reduce(world, dst, src, mpi.Max, 0) // op
	case "type":
		return mpi.Reduce(world, nil, make([]int64, 4), mpi.Sum, 0) // type
	case "count":
		return mpi.Reduce(world, nil, src[:3], mpi.Sum, 0) // count
	}
	return nil
}

func scribbleOnAll(world *mpi.Comm) error {
	if world.Rank() == 1 {
		must(mpi.Recv[int](world, nil, 0, 0))
	}
	src := []int64{1}
	r := mpi.Iallreduce(world, []int64{0}, src, mpi.Sum) // scribbleOnAll
	// Rank 1 joins only after rank 0 has changed its buffer.
	if world.Rank() == 0 {
		src[0]++
		check(mpi.Send[int](world, nil, 1, 0))
	}
	return mpi.WaitAll(r)
}

// scribbleLate changes a buffer whose message has arrived, which the program cannot rely on.
func scribbleLate(world *mpi.Comm) error {
	buf := []int64{1}
	if world.Rank() == 1 {
		must(mpi.Recv(world, buf, 0, 5))
		return world.Barrier()
	}
	r := mpi.SendInit(world, buf, 1, 5)
	check(r.Start()) // scribbleLate
	check(world.Barrier())
	buf[0]++
	return errors.Join(mpi.WaitAll(r), r.Free())
}

// columns returns a halo that sends the even elements of buf, and receives from an offset on.
func columns(world *mpi.Comm, buf []int64, offset int) mpi.Request {
	part := func(first int) []mpi.Part[int64] {
		return []mpi.Part[int64]{{Rank: 1 - world.Rank(), View: must(mpi.Indexed(buf, []int{first, first + 2}))}}
	}
	return mpi.HaloInit(world, part(offset), part(0))
}

func scribbleOnHalo(world *mpi.Comm) error {
	buf := make([]int64, 4)
	r := columns(world, buf, 1)
	check(r.Start()) // scribbleOnHalo
	buf[2] += int64(1 - world.Rank())
	return errors.Join(mpi.WaitAll(r), r.Free())
}

func overlap(world *mpi.Comm) error {
	buf := make([]int64, 3)
	if world.Rank() == 0 {
		return errors.Join(mpi.Send(world, buf[:2], 1, 1), mpi.Send(world, buf[:2], 1, 2))
	}
	first := mpi.Irecv(world, buf[:2], 0, 1)  // first
	second := mpi.Irecv(world, buf[1:], 0, 2) // second
	return mpi.WaitAll(first, second)
}

// interleave is correct: its views share a slice, and no element.
func interleave(world *mpi.Comm) error {
	buf, other := make([]int64, 8), 1-world.Rank()
	halo := columns(world, buf, 3)
	for range 20 {
		check(halo.Start())
		between := mpi.IrecvView(world, must(mpi.Strided(buf[4:], 2, 1, 2)), other, 0)
		check(mpi.Send(world, []int64{1, 2}, other, 0))
		check(mpi.WaitAll(halo, between))
		must(mpi.Exchange(world, map[int][]int64{other: buf}))
	}
	return halo.Free()
}

// fence has rank 1 miss a window's fence. Without shared memory, a goroutine serves each part.
func fence(world *mpi.Comm) error {
	w := must(mpi.NewWindow[int64](world, 1))
	if world.Rank() == 1 {
		return deadlock(world)
	}
	return w.Fence() // fence
}
