package wireup

import (
	"crypto/ecdh"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/platform"
	"github.com/rankwire/rankwire/pml"
)

// Two jobs sign their connections with a secret that each derives from its own and
// from the other's public key (X25519). So neither job's secret travels, and all
// ranks arrive at the same one, however often and in whatever groups they join.

// Member is a rank of any job.
type Member struct {
	Name btl.Name
	Host int // as in its job's Rank.Hosts
}

// identity is what a rank tells another job. It is encoded as a modex, whose first
// entry has the terms for a name, and job:8 rank:4 host:4 key:32 for an address.
type identity struct {
	Member
	key   []byte // its job's public key
	terms string // the settings on which all ranks of a communicator must agree
	modex modex
}

const memberSize = 48

func (p identity) encode() []byte {
	b := binary.LittleEndian.AppendUint64(nil, p.Name.Job)
	b = binary.LittleEndian.AppendUint32(b, uint32(p.Name.Rank))
	b = binary.LittleEndian.AppendUint32(b, uint32(p.Host))
	return append(modex{{p.terms, append(b, p.key...)}}, p.modex...).encode()
}

func decodeIdentity(b []byte) (identity, error) {
	c, err := decodeModex(b)
	if err != nil {
		return identity{}, err
	}
	if len(c) == 0 || len(c[0].address) != memberSize {
		return identity{}, errors.New("its introduction is malformed")
	}
	le, id := binary.LittleEndian, c[0].address
	member := Member{btl.Name{Job: le.Uint64(id), Rank: int32(le.Uint32(id[8:]))}, int(le.Uint32(id[12:]))}
	return identity{Member: member, key: id[16:], terms: c[0].name, modex: c[1:]}, nil
}

func (r *Rank) terms() string {
	return fmt.Sprintf("RANKWIRE_COLL=%q, RANKWIRE_CHECK=%t and RANKWIRE_ENCRYPT=%t", r.Settings.Coll, r.Settings.Check, r.Settings.Encrypt)
}

func (r *Rank) privateKey() (*ecdh.PrivateKey, error) {
	seed := sha256.Sum256(append([]byte("rankwire join"), r.secret...))
	return ecdh.X25519().NewPrivateKey(seed[:])
}

// Introduce opens the modules that reach other jobs, and returns what their ranks must Learn.
func (r *Rank) Introduce() ([]byte, error) {
	key, err := r.privateKey()
	if err == nil && len(r.Settings.BTL) == 0 {
		err = r.openForJoining()
	}
	if err != nil {
		return nil, err
	}
	return identity{Member{r.Self, r.Hosts[r.Self.Rank]}, key.PublicKey().Bytes(), r.terms(), r.modex()}.encode(), nil
}

func (r *Rank) openForJoining() error {
	r.opening.Lock()
	defer r.opening.Unlock()
	err := r.open(slices.DeleteFunc(r.transports(), func(t transport) bool {
		return t.name != onOneHost() && t.name != "cci-tcp" || slices.ContainsFunc(r.modules, func(m opened) bool { return m.name == t.name })
	}))
	for i, m := range r.modules {
		if tcp, ok := m.module.(interface{ ListenOnAll() error }); ok && err == nil && platform.Portable {
			r.Engine.Use(func() {
				err = tcp.ListenOnAll()
				r.modules[i].address = m.module.Address()
			})
		}
	}
	return err
}

// Learn lets this rank dial the one that gave an introduction, and be dialled by its job.
func (r *Rank) Learn(introduction []byte) (Member, error) {
	p, err := decodeIdentity(introduction)
	switch {
	case err != nil:
		return Member{}, fmt.Errorf("a rank of the other job: %w", err)
	case p.Name.Job == r.Self.Job:
		return p.Member, nil
	case p.terms != r.terms():
		return Member{}, fmt.Errorf("%w: one job has %s, and the other %s", pml.ErrInvalid, r.terms(), p.terms)
	case len(r.routes(p.modex)) == 0:
		return Member{}, fmt.Errorf("%w: the jobs have no transport in common: RANKWIRE_BTL leaves one with %v, and the other with %v",
			pml.ErrInvalid, r.modex(), p.modex)
	}
	return p.Member, r.remember(p)
}

// String lists the modules.
func (c modex) String() string {
	names := make([]string, len(c))
	for i, e := range c {
		names[i] = e.name
	}
	return strings.Join(names, ",")
}

func (r *Rank) secretWith(publicKey []byte) ([]byte, error) {
	ours, err := r.privateKey()
	if err != nil {
		return nil, err
	}
	theirs, err := ecdh.X25519().NewPublicKey(publicKey)
	if err != nil {
		return nil, err
	}
	return ours.ECDH(theirs)
}

// Contact dials a rank of another job over TCP, which is known to have worked between
// the two. It does nothing if either lacks that module.
func (r *Rank) Contact(peer btl.Name) {
	theirs, _ := r.joined.modexOf(peer)
	routes := r.routes(theirs)
	if i := slices.IndexFunc(routes, func(route pml.Route) bool { return route.Module.Name() == "cci-tcp" }); i >= 0 {
		r.Engine.Connect(peer, slices.Concat(routes[i:i+1], routes[:i], routes[i+1:]))
	}
}

// Upgrade follows Contact. It moves the traffic with a peer to the best lanes, without a pause.
func (r *Rank) Upgrade(peer btl.Name) { r.connect(peer) }
