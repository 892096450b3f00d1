package algo

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestListIsReadAsPeopleTypeIt(t *testing.T) {
	want := Forced{TwoLevel: On, Direct: Off}
	want.Algorithm[Allreduce], want.Algorithm[Bcast] = Ring, Binomial
	for _, text := range []string{
		"allreduce=ring,bcast=binomial,twolevel=on,direct=off",
		" Allreduce = Ring,\tBcast= binomial twolevel =ON, direct=off, scan=auto,\r",
	} {
		got, err := Parse(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, "bcast=binomial,allreduce=ring,twolevel=on,direct=off", got.String())
	}
}

func TestEveryAlgorithmCanBeForcedByItsName(t *testing.T) {
	for c := range Collectives {
		for _, a := range c.Algorithms() {
			got, err := Parse(c.String() + "=" + a.String())
			require.NoError(t, err)
			assert.Equal(t, a, got.Algorithm[c])
		}
	}
}
