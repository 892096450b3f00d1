package core

import (
	"crypto/rand"
	"crypto/subtle"

	"github.com/rankwire/rankwire/btl/cci/internal/sendq"
	"github.com/rankwire/rankwire/btl/cci/internal/shrink"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

// Region is a registration. Regions count up from firstRegion, and the low half is the slot of the key.
type Region uint64

const (
	firstRegion Region = 1 << 32
	// spareRegions are kept for reuse; the collector gets the rest.
	spareRegions = 256
)

type region struct {
	id     Region
	memory []byte
	token  [16]byte
	users  shrink.Set[*Conn] // those that may refer to memory. Each has the region in granted
}

type regions struct {
	slots  shrink.Map[uint32, *region]
	count  Region // of the ids that are used up
	spare  []*region
	random []byte // the unused end of tokens
	tokens [64 * 16]byte
}

// Register opens memory to every connected peer that learns the key.
func (e *Endpoint) Register(memory []byte) (Region, wire.Key) {
	t := &e.regions
	var r *region
	if last := len(t.spare) - 1; last >= 0 {
		r, t.spare = t.spare[last], t.spare[:last]
	} else {
		r = new(region)
	}
	for t.slots.Get(uint32(t.count)) != nil { // the slots have wrapped
		t.count++
	}
	r.id, r.memory = firstRegion+t.count, memory
	t.count++
	t.slots.Put(uint32(r.id), r)
	if len(t.random) == 0 {
		t.random = t.tokens[:]
		rand.Read(t.random)
	}
	t.random = t.random[copy(r.token[:], t.random):]
	return r.id, wire.Key{Slot: uint32(r.id), Token: r.token}
}

// Deregister ends a registration. Its memory is not touched again, and
// operations that have yet to finish with it fail.
func (e *Endpoint) Deregister(id Region) {
	t := &e.regions
	if !t.isLive(id) {
		return
	}
	r := t.slots.Get(uint32(id))
	for c := range r.users.All() {
		c.out.GiveBack(sendq.Lender(id))
		c.revokeWrite(id)
		c.disuse(r)
	}
	r.memory = nil
	t.slots.Delete(uint32(id))
	if len(t.spare) < spareRegions {
		t.spare = append(t.spare, r)
	}
}

func (c *Conn) disuse(r *region) {
	r.users.Delete(c)
	c.granted.Delete(r)
}

func (t *regions) isLive(id Region) bool {
	r := t.slots.Get(uint32(id))
	return r != nil && r.id == id
}

// grant checks an access by c, and returns its bytes. The region is 0 if it is denied.
func (t *regions) grant(c *Conn, a wire.Access) (Region, []byte) {
	r := t.slots.Get(a.Key.Slot)
	if r == nil {
		return 0, nil
	}
	size := int64(len(r.memory))
	if subtle.ConstantTimeCompare(r.token[:], a.Key.Token[:]) != 1 || a.Offset > size || a.Length > size-a.Offset {
		return 0, nil
	}
	r.users.Put(c, struct{}{})
	c.granted.Put(r, struct{}{})
	return r.id, r.memory[a.Offset : a.Offset+a.Length]
}
