package main

import "github.com/rankwire/rankwire/mpi"

// sum is a solver's dot products.
func sum(j *job) (step, after func() error, err error) {
	out, in := buffers(j.n)
	return func() error {
		write(out)
		err := mpi.Allreduce(j.Comm, elements[float64](in), elements[float64](out), mpi.Sum)
		read(in)
		return err
	}, nil, nil
}

const gradients = 8

// buckets is a step of data-parallel training: several sums at once, in place.
func buckets(j *job) (step, after func() error, err error) {
	all, _ := buffers(gradients * j.n)
	sums := make([]mpi.Request, gradients)
	return func() error {
		write(all)
		for i := range sums {
			gradient := elements[float32](all[i*j.n:][:j.n])
			sums[i] = mpi.Iallreduce(j.Comm, gradient, gradient, mpi.Sum)
		}
		return mpi.WaitAll(sums...)
	}, nil, nil
}

func allgather(j *job) (step, after func() error, err error) {
	out, in := buffers(j.n * j.Size())
	return func() error {
		write(out[:j.n])
		err := mpi.Allgather(j.Comm, in, out[:j.n])
		read(in)
		return err
	}, nil, nil
}

// shuffle is the exchange of a distributed sort: shares of one to four quarters of the size, which the receivers do not know.
func shuffle(j *job) (step, after func() error, err error) {
	out, in := buffers(j.n * j.Size())
	var shares []int
	total := 0
	for to := range j.Size() {
		shares = append(shares, ((j.Rank()+2*to)%4+1)*j.n/4)
		total += shares[to]
	}
	return func() error {
		write(out[:total])
		got, _, err := mpi.Alltoallv(j.Comm, in[:0], out[:total], shares)
		read(got)
		return err
	}, nil, nil
}
