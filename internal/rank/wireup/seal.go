package wireup

import (
	"crypto/ecdh"
	"crypto/hpke"
	"errors"
	"fmt"
)

// A launcher's traffic may be in the clear, as Slurm's and Hydra's is. So in a job that encrypts, each
// rank publishes a public key, and the author of the job info seals the secret to each (RFC 9180).

const sealContext = "rankwire job secret"

// shareSealed is shareJobInfo for a job that encrypts.
func (r *Rank) shareSealed(proposal jobInfo) (info jobInfo, err error) {
	key, err := hpke.DHKEM(ecdh.X25519()).GenerateKey()
	if err != nil {
		return info, err
	}
	if err := r.Launcher.Put(rankKey("key", r.Self.Rank), key.PublicKey().Bytes()); err != nil {
		return info, err
	}
	secret := proposal.Secret
	clear(proposal.Secret[:])
	if info, err = r.shareJobInfo(proposal); err != nil {
		return info, err
	}
	if info.Author == r.Self.Rank {
		err = r.sealForAll(key.KEM(), secret[:])
	}
	if err == nil {
		err = r.Launcher.Barrier()
	}
	if err != nil {
		return info, err
	}
	sealed, err := r.Launcher.Get(int(info.Author), rankKey("secret", r.Self.Rank))
	if err != nil {
		return info, fmt.Errorf("rank %d has not passed the job's secret on: %w", info.Author, err)
	}
	opened, err := hpke.Open(key, hpke.HKDFSHA256(), hpke.AES256GCM(), []byte(sealContext), sealed)
	if err != nil || len(opened) != secretSize {
		return info, errors.New("the job's secret was altered on its way through the launcher")
	}
	info.Secret = [secretSize]byte(opened)
	return info, nil
}

func (r *Rank) sealForAll(kem hpke.KEM, secret []byte) error {
	keys := make([]string, len(r.Hosts))
	for rank := range keys {
		keys[rank] = rankKey("key", int32(rank))
	}
	r.Launcher.Prefetch(keys)
	for rank, key := range keys {
		published, err := r.Launcher.Get(rank, key)
		if err != nil && r.Launcher.KeepGoing() {
			continue // it is dead, or will find that it differs
		} else if err != nil {
			return fmt.Errorf("%w (%w)", encryptionDiffers(r.Self.Rank, int32(rank)), err)
		}
		public, err := kem.NewPublicKey(published)
		if err != nil {
			return fmt.Errorf("the key of rank %d: %w", rank, err)
		}
		sealed, err := hpke.Seal(public, hpke.HKDFSHA256(), hpke.AES256GCM(), []byte(sealContext), secret)
		if err == nil {
			err = r.Launcher.Put(rankKey("secret", int32(rank)), sealed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
