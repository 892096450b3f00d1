// Package pmix joins a job through the site's own libpmix, under Open MPI's mpirun or srun --mpi=pmix.
// Loading a library makes a program depend on the C library, so that needs the build tag pmix.
package pmix

import "errors"

// ErrNotBuilt is for a program without the tag.
var ErrNotBuilt = errors.New("build the program with -tags pmix")
