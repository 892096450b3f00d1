package mpi

// Revoke makes every unmatched operation on c, now and later and on all its ranks,
// end with ErrRevoked. One rank calls it to free those that wait in vain after a loss.
// It covers the windows made on c, but no other communicator. Agree and Shrink still work.
func (c *Comm) Revoke() { c.must("Revoke").pml.Revoke() }

// Agree tells every surviving rank of c whether all of them passed true. It is a
// collective that works whoever is lost before or during it. If a rank was lost before
// it took part, all survivors get the answer together with ErrPeerLost.
func (c *Comm) Agree(ok bool) (bool, error) {
	if c == nil {
		return false, c.fail("Agree", errNilComm)
	}
	all, err := c.core.Agree(c.ctx, ok)
	return all, c.fail("Agree", err)
}

// Shrink returns a new communicator of the survivors of c, in their old order. It is
// a collective that works whoever is lost. A rank that dies during it may still be a
// member, on all survivors alike, and then shows as lost there.
func (c *Comm) Shrink() (*Comm, error) {
	if c == nil {
		return nil, c.fail("Shrink", errNilComm)
	}
	survivors, err := c.core.Shrink(c.ctx)
	return c.derived("Shrink", survivors, err)
}
