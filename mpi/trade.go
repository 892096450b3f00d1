package mpi

import "github.com/rankwire/rankwire/pml"

// The commonest small collectives of two ranks first try a short cut, with no plan and no
// schedule. Bad arguments, and whatever else is out of the ordinary, go the long way.

func (c *Comm) trades(bytes int) bool {
	return c.layout.Trades(bytes) && c.ctx == nil && !c.world.Settings.Check
}

// tradeOf reports whether a collective on buf can be a trade, and sets t's element.
func tradeOf[T any](c *Comm, t *pml.Trade, buf []T) bool {
	if !c.trades(len(bytesOf(buf))) {
		return false
	}
	e, err := elementOf[T](c.world)
	t.Type, t.Elem = uint32(e.signature), e.size
	return err == nil
}

// trade reports false if it has done nothing.
func (c *Comm) trade(name string, t *pml.Trade) (bool, error) {
	ok, err := c.pml.Trade(c.ctx, t)
	if err != nil {
		err = c.explain(name, err)
	}
	return ok, err
}
