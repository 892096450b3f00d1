//go:build !race

package pml

// Unlock relies on amd64, and the compiler, keeping a store behind earlier loads and stores.
func (m *mutex) Unlock() { m.held = 0 }
