package topology

// GPUPolicy says which of a host's GPUs each of its ranks sees. The zero value shows it all.
type GPUPolicy struct {
	PerRank int     // so many for each rank, in order
	Sharers int     // and so many consecutive ranks have the same, if more than one
	Lists   [][]int // or ranks take these in turn

	// Unlisted lets the GPUs be taken for 0, 1, 2… where no variable lists them.
	Unlisted bool
}

// Divides reports whether ranks get GPUs of their own.
func (p GPUPolicy) Divides() bool { return p.PerRank > 0 || len(p.Lists) > 0 }

// Of returns the positions, in the host's list of GPUs, of those for a local rank. They may
// lie past its end.
func (p GPUPolicy) Of(local int) []int {
	if len(p.Lists) > 0 {
		return p.Lists[local%len(p.Lists)]
	}
	positions := make([]int, p.PerRank)
	for i := range positions {
		positions[i] = local/max(p.Sharers, 1)*p.PerRank + i
	}
	return positions
}
