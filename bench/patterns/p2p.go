package main

import (
	"cmp"

	"github.com/rankwire/rankwire/mpi"
)

// halo is a stencil's exchange with both neighbours.
func halo(j *job) (step, after func() error, err error) {
	const forward, backward = 0, 1
	out, in := buffers(2 * j.n)
	return func() error {
		low, high := mpi.Irecv(j.Comm, in[:j.n], j.previous, forward), mpi.Irecv(j.Comm, in[j.n:], j.next, backward)
		write(out)
		err := mpi.WaitAll(low, high, mpi.Isend(j.Comm, out[:j.n], j.next, forward), mpi.Isend(j.Comm, out[j.n:], j.previous, backward))
		read(in)
		return err
	}, nil, nil
}

// column shifts one column of a matrix of float64 round the ring.
func column(j *job) (step, after func() error, err error) { return j.shift(1, 34) }

// face shifts one side of a box of float64.
func face(j *job) (step, after func() error, err error) { return j.shift(64, 258) }

func (j *job) shift(block, stride int) (step, after func() error, err error) {
	count := j.n / 8 / block
	out, in := buffers(8 * count * stride)
	from, fromErr := mpi.Strided(elements[float64](out), count, block, stride)
	into, intoErr := mpi.Strided(elements[float64](in), count, block, stride)
	return func() error {
		return mpi.WaitAll(mpi.IrecvView(j.Comm, into, j.previous, 0), mpi.IsendView(j.Comm, from, j.next, 0))
	}, nil, cmp.Or(fromErr, intoErr)
}

// farm has a manager take results, whose sender and size it does not know, and give each worker its next task.
func farm(j *job) (step, after func() error, err error) {
	out, in := buffers(j.n)
	task := make([]byte, 8)
	if j.Rank() > 0 {
		return func() error {
			write(out)
			if err := mpi.Send(j.Comm, out, 0, 0); err != nil {
				return err
			}
			_, err := mpi.Recv(j.Comm, task, 0, 0)
			return err
		}, nil, nil
	}
	return func() error {
		for range j.Size() - 1 {
			result, status, err := mpi.RecvAppend(j.Comm, in[:0], mpi.AnySource, mpi.AnyTag)
			if read(result); err == nil {
				err = mpi.Send(j.Comm, task, status.Source, 0)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}, nil, nil
}

// roundTrip is between ranks 0 and 1.
func (j *job) roundTrip(out, in []byte) (err error) {
	for sender := 0; sender < 2 && err == nil; sender++ {
		switch j.Rank() {
		case sender:
			write(out)
			err = mpi.Send(j.Comm, out, 1-sender, 0)
		case 1 - sender:
			_, err = mpi.Recv(j.Comm, in, sender, 0)
			read(in)
		}
	}
	return err
}

func touch(j *job) (step, after func() error, err error) {
	out, in := buffers(j.n)
	return func() error { return j.roundTrip(out, in) }, nil, nil
}

const mixedSizes = 16

// mixed draws each size anew, from ranges that halve.
func mixed(j *job) (step, after func() error, err error) {
	out, in := buffers(j.n + 1)
	random := uint32(1)
	return func() (err error) {
		for i := 0; i < mixedSizes && err == nil; i++ {
			random = random*22695477 + 1
			half := j.n >> i / 2
			n := 1 + half + int(uint64(random)*uint64(half)>>32)
			err = j.roundTrip(out[:n], in[:n])
		}
		return err
	}, nil, nil
}

// cold walks through more memory than the caches hold.
func cold(j *job) (step, after func() error, err error) {
	out, in := buffers(128 << 20)
	at := 0
	return func() error {
		if at += j.n; at+j.n > len(out) {
			at = 0
		}
		return j.roundTrip(out[at:][:j.n], in[at:][:j.n])
	}, nil, nil
}

// listener is touch beside a goroutine that waits for a command.
func listener(j *job) (step, after func() error, err error) {
	const command = 1
	outcome := make(chan error, 1)
	go func() {
		_, err := mpi.Recv[byte](j.Comm, nil, mpi.AnySource, command)
		outcome <- err
	}()
	step, _, err = touch(j)
	return step, func() error {
		if err := mpi.Send[byte](j.Comm, nil, j.next, command); err != nil {
			return err
		}
		return <-outcome
	}, err
}
