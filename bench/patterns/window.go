package main

import "github.com/rankwire/rankwire/mpi"

// put writes into the next rank's window, and waits until that has taken effect.
func put(j *job) (step, after func() error, err error) {
	out, _ := buffers(j.n)
	window, err := mpi.NewWindow[int64](j.Comm, j.n/8)
	return func() error {
		write(out)
		if err := window.Put(elements[int64](out), j.next, 0); err != nil {
			return err
		}
		return window.Flush(j.next)
	}, window.Close, err
}

// counter draws numbers from the next rank.
func counter(j *job) (step, after func() error, err error) {
	window, err := mpi.NewWindow[int64](j.Comm, j.n/8)
	return func() error {
		_, err := window.FetchAndOp(1, j.next, 0, mpi.Sum)
		return err
	}, window.Close, err
}
