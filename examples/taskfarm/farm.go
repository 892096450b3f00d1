package main

import (
	"errors"
	"slices"

	"github.com/rankwire/rankwire/mpi"
)

const (
	taskTag = iota
	resultTag
	stopTag
)

// task is a range of numbers, without To.
type task struct{ From, To int }

// work does the tasks that rank 0 sends, until it is dismissed.
func work(world *mpi.Comm, do func(task) int) error {
	for {
		t, status, err := mpi.RecvValue[task](world, 0, mpi.AnyTag)
		if err != nil || status.Tag == stopTag {
			return err
		}
		if err := mpi.SendValue(world, do(t), 0, resultTag); err != nil {
			return err
		}
	}
}

// manage has every task done, and returns the sum of the results. Rank 0's own worker
// is a goroutine, so the work ends even if no other rank is left.
func manage(world *mpi.Comm, todo []task, do func(task) int) (total int, err error) {
	idle, busy := make([]int, world.Size()), map[int]task{}
	for rank := range idle {
		idle[rank] = rank
	}
	own := make(chan int, 1)
	var request mpi.Request
	var arrived <-chan struct{} // nil unless request is running
	result := make([]int, 1)

	for len(todo) > 0 || len(busy) > 0 {
		for ; len(todo) > 0 && len(idle) > 0; todo, idle = todo[1:], idle[1:] {
			rank, t := idle[0], todo[0]
			busy[rank] = t
			if rank == 0 {
				go func() { own <- do(t) }()
			} else if err := send(world, t, rank, taskTag); err != nil {
				return 0, err
			}
		}
		if _, working := busy[0]; arrived == nil && (len(busy) > 1 || !working) {
			request = mpi.Irecv(world, result, mpi.AnySource, resultTag)
			arrived = request.Done()
		}

		select {
		case count := <-own:
			total, idle = total+count, append(idle, 0)
			delete(busy, 0)
		case <-arrived:
			status, err := request.Wait()
			rank := status.Source
			switch {
			case err == nil:
				total, idle = total+result[0], append(idle, rank)
			case errors.Is(err, mpi.ErrPeerLost): // a wildcard receive tells of each death once
				if t, ok := busy[rank]; ok {
					todo = append(todo, t)
				}
				idle = slices.DeleteFunc(idle, func(r int) bool { return r == rank })
			default:
				return 0, err
			}
			delete(busy, rank)
			arrived = nil
		}
	}
	return total, nil
}

func dismiss(world *mpi.Comm) error {
	for rank := 1; rank < world.Size(); rank++ {
		if err := send(world, task{}, rank, stopTag); err != nil {
			return err
		}
	}
	return nil
}

// send passes over a dead worker, since manage's receive deals with those.
func send(world *mpi.Comm, t task, rank, tag int) error {
	if err := mpi.SendValue(world, t, rank, tag); !errors.Is(err, mpi.ErrPeerLost) {
		return err
	}
	return nil
}
