package pml

import "math/bits"

// Status describes the message of a request. Count is in units of Buffer.Elem.
type Status struct{ Source, Tag, Count int }

// Result is what is known of a request that has ended.
type Result struct {
	// Source and Tag are those of the message, or else those that were asked for. In a
	// Failure, Source is the peer, even of a send.
	Source, Tag int
	// Size is the message's length in bytes, and Stored how many of them the buffer got.
	Size, Stored int
	// Type is the sender's Buffer.Type.
	Type uint32
	Err  error
}

// Failure is the error of a request. The details travel only here, so that a success
// fits in registers.
type Failure struct {
	Result
	Kind Kind
	// Own and Elem are the Type and Elem of this side's Buffer or Schedule.
	Own, Elem uint32
}

func (f *Failure) Error() string { return f.Err.Error() }
func (f *Failure) Unwrap() error { return f.Err }

// Count returns how many elements so many bytes hold.
func Count(bytes int, elem uint32) int {
	if elem&(elem-1) == 0 { // a division would show in the latency
		return bytes >> bits.TrailingZeros32(elem)
	}
	return bytes / int(elem)
}

func (r *request) outcome() (Status, error) {
	status := Status{r.result.Source, r.result.Tag, Count(r.result.Stored, r.buf.Elem)}
	if r.result.Err != nil {
		return status, r.failure()
	}
	return status, nil
}

func (r *request) failure() error {
	f := &Failure{Result: r.result, Kind: Receiving, Own: r.buf.Type, Elem: r.buf.Elem}
	switch r.role {
	case sending:
		f.Kind, f.Source, f.Tag, f.Stored = Sending, int(r.rank), int(r.node.key.tag), r.buf.size()
	case scheduling:
		f.Kind = Collective
	}
	return f
}
