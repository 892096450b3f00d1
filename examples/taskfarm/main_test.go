package main

import (
	"strings"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/assert"
)

func TestTheCountIsRightOnAnyNumberOfRanks(t *testing.T) {
	for args, want := range map[string]string{
		"-below 100000 -tasks 37": "9592 primes below 100000\n",
		"-below 8 -tasks 2":       "4 primes below 8\n",
		"-below 2":                "0 primes below 2\n",
		"-h":                      "usage: taskfarm [-below 1000000] [-tasks 200]\n",
	} {
		for _, ranks := range []int{1, 2, 5} {
			var out strings.Builder
			mpitest.Options{Check: true}.Run(t, ranks, func(t *testing.T, world *mpi.Comm) {
				assert.NoError(t, run(world, strings.Fields(args), &out, countPrimes))
			})
			assert.Equal(t, want, out.String())
		}
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-below -1":  "-below is -1",
		"-below 1e6": `invalid value "1e6" for flag -below`,
		"-tasks 0":   "-tasks is 0",
		"100":        `unexpected argument "100"`,
	} {
		_, _, err := parse(strings.Fields(args))
		assert.ErrorContains(t, err, want)
	}
}
