// Package ccitls is cci-tcp inside TLS 1.3, keyed from the secret that two ranks share. It is apart
// from package cci because crypto/tls imports net, which would link rankrun against the C library.
package ccitls

import (
	"fmt"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci"
	"github.com/rankwire/rankwire/btl/cci/internal/lanes"
	"github.com/rankwire/rankwire/btl/cci/internal/link"
	"github.com/rankwire/rankwire/btl/cci/internal/tlslink"
)

// Open is cci.OpenTCP for a module whose lanes are all encrypted. It reaches only others of its kind.
func Open(cfg btl.Config, opt cci.Options) (btl.Module, error) {
	cipher, err := tlslink.NewCipher(cfg.Self.Job, cfg.Secret)
	if err != nil {
		return nil, fmt.Errorf("cci-tcp: %w", err)
	}
	return lanes.Options(opt).Open(lanes.Config{Config: cfg, Name: "cci-tcp", Network: link.NewTCP, Cipher: cipher})
}
