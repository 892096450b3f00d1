package wireup

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"github.com/rankwire/rankwire/pml"
)

// The job info is what one rank, the author, decides for the job:
// version:1 oversubscribed:1 encrypted:1 author:4 id:8 secret:32. The secret is zeros in a job that encrypts.
const (
	jobInfoKey  = "rankwire-charter" // the same in every release, so that a rank of another finds the version
	secretSize  = 32
	jobInfoSize = 15 + secretSize
)

type jobInfo struct {
	Version                   uint8
	Oversubscribed, Encrypted bool
	Author                    int32
	ID                        uint64
	Secret                    [secretSize]byte
}

// meet agrees with the other ranks on the job's id and secret, and on who is where.
func (r *Rank) meet() (err error) {
	var id [8]byte
	rand.Read(id[:])
	info := jobInfo{Version: version, Encrypted: r.Settings.Encrypt, ID: binary.LittleEndian.Uint64(id[:])}
	rand.Read(info.Secret[:])
	if r.Launcher != nil {
		r.Self.Rank = int32(r.Launcher.Rank())
		if r.Hosts, err = r.findHosts(); err != nil {
			return err
		}
		info.Oversubscribed, info.Author = r.oversubscribedHere(), r.Self.Rank
		share := r.shareJobInfo
		if info.Encrypted {
			share = r.shareSealed
		}
		if info, err = share(info); err != nil {
			return err
		}
	}
	r.Oversubscribed, r.Self.Job, r.secret = info.Oversubscribed, info.ID, info.Secret[:]
	return nil
}

func (r *Rank) shareJobInfo(proposal jobInfo) (info jobInfo, err error) {
	// Where rank 0 may be dead, all propose, and rankrun keeps the last.
	if r.Self.Rank == 0 || r.Launcher.KeepGoing() {
		encoded, _ := binary.Append(nil, binary.LittleEndian, proposal) // its size is fixed
		if err := r.Launcher.Put(jobInfoKey, encoded); err != nil {
			return info, err
		}
	}
	if err := r.Launcher.Barrier(); err != nil {
		return info, err
	}
	encoded, err := r.Launcher.Get(0, jobInfoKey)
	if err != nil {
		return info, fmt.Errorf("rank 0 does not seem to be a Rankwire program: %w", err)
	}
	if err := checkVersion(encoded); err != nil {
		return info, fmt.Errorf("rank 0: %w", err)
	}
	switch _, err := binary.Decode(encoded, binary.LittleEndian, &info); {
	case err != nil || len(encoded) != jobInfoSize || info.Author < 0 || int(info.Author) >= len(r.Hosts):
		return info, errors.New("rank 0 published malformed job info")
	case info.Encrypted && !proposal.Encrypted:
		return info, encryptionDiffers(info.Author, r.Self.Rank)
	case proposal.Encrypted && !info.Encrypted:
		return info, encryptionDiffers(r.Self.Rank, info.Author)
	}
	return info, nil
}

func encryptionDiffers(on, off int32) error {
	return fmt.Errorf("%w: RANKWIRE_ENCRYPT is on for rank %d and off for rank %d: set it for all ranks", pml.ErrInvalid, on, off)
}

// findHosts asks every rank, where the launcher does not say.
func (r *Rank) findHosts() ([]int, error) {
	if hosts := r.Launcher.Hosts(); hosts != nil {
		return hosts, nil
	}
	name, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(r.Launcher.Put(rankKey("host", r.Self.Rank), []byte(name)), r.Launcher.Barrier()); err != nil {
		return nil, err
	}
	hosts, numbers := make([]int, r.Launcher.Size()), map[string]int{}
	for rank := range hosts {
		name, err := r.Launcher.Get(rank, rankKey("host", int32(rank)))
		if err != nil {
			return nil, err
		}
		if _, known := numbers[string(name)]; !known {
			numbers[string(name)] = len(numbers)
		}
		hosts[rank] = numbers[string(name)]
	}
	return hosts, nil
}
