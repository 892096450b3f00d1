package pml

import (
	"fmt"
	"slices"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/bulk"
)

func (p *progress) keepers() (keepers []btl.Keeper) {
	for _, m := range p.modules {
		if k, ok := m.Module.(btl.Keeper); ok {
			keepers = append(keepers, k)
		}
	}
	return keepers
}

// Keep registers lasting memory with every module that gains from it, or with none.
func (e *Engine) Keep(s btl.Segment) error {
	e.keeping.RLock()
	defer e.keeping.RUnlock()
	e.progress.lock()
	keepers := e.progress.keepers()
	e.progress.leave()
	for i, k := range keepers {
		if err := k.Keep(s); err != nil {
			e.progress.lock()
			defer e.progress.leave()
			for _, done := range keepers[:i] {
				done.Forget(s)
			}
			return err
		}
	}
	return nil
}

// Forget undoes Keep, unless a request may yet touch the memory.
func (e *Engine) Forget(s btl.Segment) error {
	e.progress.lock()
	defer e.progress.leave()
	if e.exposes(s.Data) {
		return fmt.Errorf("%w: a window is still open over the memory", ErrInvalid)
	}
	used := false
	if e.requests.each(func(r *request) { used = used || r.uses(s.Data) }); used {
		return fmt.Errorf("%w: a request still uses the memory: wait for it, or free it if it is persistent", ErrInvalid)
	}
	for _, k := range e.progress.keepers() {
		k.Forget(s)
	}
	return nil
}

func (r *request) uses(memory []byte) bool {
	if r.state == stepping || r.persistent && r.run != nil {
		return slices.ContainsFunc(r.run.schedule.Steps, func(s Step) bool {
			return bulk.Overlap(s.Dst, memory) || bulk.Overlap(s.A, memory) || bulk.Overlap(s.B, memory)
		})
	}
	return (r.state.active() || r.persistent) && bulk.Overlap(r.buf.Data, memory)
}
