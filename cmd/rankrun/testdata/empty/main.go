// Empty starts and ends MPI, and does nothing else.
package main

import "github.com/rankwire/rankwire/mpi"

func main() { mpi.Main(func(*mpi.Comm) error { return nil }) }
