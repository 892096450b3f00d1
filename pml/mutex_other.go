//go:build !amd64 || race

package pml

import "sync/atomic"

func (m *mutex) Unlock() { atomic.StoreUint32(&m.held, 0) }
