package mpi

import (
	"fmt"

	"github.com/rankwire/rankwire/pml"
)

// Revoke makes every unmatched operation on c, now and later and on all its ranks,
// end with ErrRevoked. One rank calls it to free those that wait in vain after a loss.
// It covers the windows made on c, but no other communicator. Agree and Shrink still work.
func (c *Comm) Revoke() { c.pml.Revoke() }

// Agree tells every surviving rank of c whether all of them passed true. It is a
// collective that works whoever is lost before or during it. If a rank was lost before
// it took part, all survivors get the answer together with ErrPeerLost.
func (c *Comm) Agree(ok bool) (bool, error) {
	a, err := c.agree("Agree", ok)
	if err != nil {
		return false, err
	}
	for rank := range c.size {
		if !a.Voted(rank) {
			return a.Yes(), c.fail("Agree", fmt.Errorf("%w: rank %d did not take part", ErrPeerLost, rank))
		}
	}
	return a.Yes(), nil
}

// Shrink returns a new communicator of the survivors of c, in their old order. It is
// a collective that works whoever is lost. A rank that dies during it may still be a
// member, on all survivors alike, and then shows as lost there.
func (c *Comm) Shrink() (*Comm, error) {
	a, err := c.agree("Shrink", true)
	if err != nil {
		return nil, err
	}
	if !a.Voted(c.rank) {
		return nil, c.fail("Shrink", fmt.Errorf("%w: the other ranks have given this one up", ErrPeerLost))
	}
	var survivors []int
	for rank := range c.size {
		if a.Voted(rank) {
			survivors = append(survivors, rank)
		}
	}
	return c.derive(a.ID(), survivors), nil
}

func (c *Comm) agree(name string, yes bool) (*pml.Agreement, error) {
	a, handle := c.pml.Agree(yes, c.world.newID())
	ended, _, err := c.world.Engine.WaitAny(c.ctx, []pml.Handle{handle})
	if ended < 0 {
		// It runs on in its own memory, since the other ranks need its end.
		_ = c.world.Engine.Free(handle) // nobody else has the handle
		c.Revoke()
	}
	return a, c.fail(name, err)
}
