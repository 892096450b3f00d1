package mpitest_test

import "testing"

func TestTheExamplePasses(t *testing.T) { everyRankGetsTheSum(t) }
