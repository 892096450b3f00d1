//go:build !pmix

package pmix

import "github.com/rankwire/rankwire/internal/boot"

// Connect returns ErrNotBuilt.
func Connect(string) (boot.Launcher, error) { return nil, ErrNotBuilt }
