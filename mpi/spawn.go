package mpi

import "github.com/rankwire/rankwire/internal/rank/join"

// Spawn starts n ranks of a program, and returns a communicator with the ranks of c and then
// the new ones. Those are a job with a world of its own, whose Parent is that same communicator.
// It is collective over c; n and argv count only at root. argv[0] is the program, which may be
// os.Args[0], and it runs in root's working folder.
//
// If the program cannot start, or a rank of it exits before Init returns, or the context of any
// rank ends, all ranks get the error, the new job is ended, and c stays usable. The error wraps
// fs.ErrNotExist for a missing program, and errors.ErrUnsupported unless the launcher is
// rankrun or MPICH's mpiexec. The new communicator has no context.
func Spawn(c *Comm, n int, argv []string, root int) (*Comm, error) {
	if err := c.checkRank("root", root); err != nil {
		return nil, c.fail("Spawn", err)
	}
	merged, err := join.Spawn(c.ctx, c.core, root, n, argv)
	return c.derived("Spawn", merged, err)
}

// Parent returns, on the world of a spawned job, the communicator that Spawn returned to the ranks
// that started it. On any other communicator it returns nil. The result has no context.
func (c *Comm) Parent() *Comm {
	if w := c.must("Parent").world; c.core == w.all {
		return w.parent
	}
	return nil
}
