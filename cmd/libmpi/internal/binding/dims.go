package binding

import (
	"math"
	"slices"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
)

// mpiDimsCreate chooses as MPICH does, on which programs rely. mpi.BalancedDims has another rule.
func mpiDimsCreate(nodes, n int, dims ints) {
	given := dims.read(n)
	set := slices.DeleteFunc(slices.Clone(given), func(side int) bool { return side == 0 })
	left, open := nodes/nodesOf(set), n-len(set)
	if nodes < 1 || nodes%nodesOf(set) != 0 || open == 0 && left > 1 {
		refuse(abi.ErrDims, "%d nodes do not fit %v", nodes, given)
	}
	sides := closestFactors(left, open)
	for i, side := range given {
		if side == 0 {
			open--
			dims.set(i, sides[open])
		}
	}
}

// closestFactors returns k factors of n in ascending order, with the least difference between the first and
// the last. Of several such lists, it is the one that starts highest.
func closestFactors(n, k int) (best []int) {
	var divisors []int
	for d := int(math.Sqrt(float64(n))); d > 0; d-- {
		if n%d == 0 {
			divisors = append(divisors, d)
		}
	}
	spread := n
	var extend func(sides []int, rest int)
	extend = func(sides []int, rest int) {
		left := float64(k - len(sides))
		if len(sides) > 0 && math.Pow(float64(sides[0]+spread-1), left) < float64(rest) {
			return
		}
		if left == 1 {
			best = append(slices.Clone(sides), rest)
			spread = rest - best[0]
			return
		}
		for _, d := range divisors {
			if rest%d == 0 && (len(sides) == 0 || d >= sides[len(sides)-1]) && math.Pow(float64(d), left) <= float64(rest) {
				extend(append(sides, d), rest/d)
			}
		}
	}
	if k > 0 {
		extend(nil, n)
	}
	return best
}
