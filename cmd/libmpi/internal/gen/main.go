// Command gen writes the glue between C and package binding, in whose folder it runs: a C function for each
// call, and a Go function that turns its words into the arguments of the function that does the work.
//
// Comments on such a function add to what its name and signature say:
//
//	//mpi:also NAME...  other names of the call
//	//mpi:wide NAME...  other names of its _c form, which exists if it has a count
//	//mpi:constant      it gives an int that never changes for a predefined handle, which C then remembers
//	//mpi:anytime       it needs no MPI_Init
package main

import (
	"fmt"
	"os"
)

func main() {
	files, err := generate(".")
	for name, content := range files {
		if err == nil {
			err = os.WriteFile(name, content, 0o666)
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "gen:", err)
		os.Exit(1)
	}
}
