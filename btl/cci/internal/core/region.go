package core

import (
	"crypto/rand"
	"crypto/subtle"
	"slices"

	"github.com/rankwire/rankwire/btl/cci/internal/sendq"
	"github.com/rankwire/rankwire/btl/cci/internal/wire"
)

// Region is a registration: a slot in its low half, and in its high half the
// slot's generation, which is never 0.
type Region uint64

type region struct {
	id     Region
	live   bool
	memory []byte
	token  [16]byte
	users  []*Conn // those that were given access, and may still refer to memory
}

type regions struct {
	slots  []region
	free   []uint32
	random []byte // the unused end of tokens
	tokens [64 * 16]byte
}

// Register opens memory to every connected peer that learns the key.
func (e *Endpoint) Register(memory []byte) (Region, wire.Key) {
	t := &e.regions
	slot := uint32(len(t.slots))
	if last := len(t.free) - 1; last >= 0 {
		slot, t.free = t.free[last], t.free[:last]
	} else {
		t.slots = append(t.slots, region{})
	}
	if len(t.random) == 0 {
		t.random = t.tokens[:]
		rand.Read(t.random)
	}
	r := &t.slots[slot]
	generation := max(uint32(r.id>>32)+1, 1)
	r.id, r.live, r.memory = Region(generation)<<32|Region(slot), true, memory
	t.random = t.random[copy(r.token[:], t.random):]
	return r.id, wire.Key{Slot: slot, Token: r.token}
}

// Deregister ends a registration. Its memory is not touched again, and
// operations that have yet to finish with it fail.
func (e *Endpoint) Deregister(id Region) {
	t := &e.regions
	if !t.isLive(id) {
		return
	}
	r := &t.slots[uint32(id)]
	for _, c := range r.users {
		c.out.GiveBack(sendq.Lender(id))
		c.revokeWrite(id)
	}
	clear(r.users)
	r.live, r.memory, r.users = false, nil, r.users[:0]
	t.free = append(t.free, uint32(id))
}

func (t *regions) isLive(id Region) bool {
	slot := int(uint32(id))
	return slot < len(t.slots) && t.slots[slot].live && t.slots[slot].id == id
}

// grant checks an access by c, and returns its bytes. The region is 0 if it is denied.
func (t *regions) grant(c *Conn, a wire.Access) (Region, []byte) {
	if int64(a.Key.Slot) >= int64(len(t.slots)) {
		return 0, nil
	}
	r := &t.slots[a.Key.Slot]
	size := int64(len(r.memory))
	if !r.live || subtle.ConstantTimeCompare(r.token[:], a.Key.Token[:]) != 1 || a.Offset > size || a.Length > size-a.Offset {
		return 0, nil
	}
	if !slices.Contains(r.users, c) {
		r.users = append(slices.DeleteFunc(r.users, func(user *Conn) bool { return user.state == released }), c)
	}
	return r.id, r.memory[a.Offset : a.Offset+a.Length]
}
