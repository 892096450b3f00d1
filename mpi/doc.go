// Package mpi passes typed messages between the ranks of a parallel job.
//
// A program calls [Main], and is started as many ranks by rankrun, Slurm, mpiexec or
// mpirun, or by anything else with [InitAt]. Started alone, it is a world of one.
//
// # Buffers
//
// A buffer is a slice of any type without pointers, structs included. Its length is
// the count, and it may be empty or nil. Destination comes before source, as in copy.
// Both sides must use the same kind of element, or one of them bytes. Structs match
// by shape, whatever their fields are called. For strings, maps and other values with
// pointers there are [SendValue] and [RecvValue], which compare field names too. A [View]
// picks elements out of a slice.
//
// # Matching
//
// A receive takes the earliest message on its communicator that has its source and
// tag, or any with [AnySource] and [AnyTag]. Messages from one rank never overtake
// each other. Tags run from 0 to 2³¹−1.
//
// # Goroutines
//
// Any goroutine may call anything at any time, except that the collectives on one
// communicator are issued in the same order on all ranks. Transfers advance while
// the program computes, and a rank that waits for long sleeps.
//
// # Errors
//
// Errors are returned, and name the rank, the call, the peer and the tag. They wrap
// the error of a context or one of this package's Err values, where one applies.
// [OpError] has those details.
package mpi
