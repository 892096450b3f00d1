//go:build !portable

package shm

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/segment"
	"github.com/stretchr/testify/require"
)

func FuzzAddress(f *testing.F) {
	f.Add(encode(address{Version: version}))
	f.Add([]byte{version})
	f.Fuzz(func(t *testing.T, b []byte) {
		if a, err := decode[address](b); err == nil {
			require.Equal(t, b, encode(a))
		}
	})
}

func FuzzGreeting(f *testing.F) {
	f.Add(encode(greeting{Version: version, Geometry: chooseGeometry(2)}))
	f.Add(notice(kindRefusal, "why"))
	f.Add([]byte{version})
	h := handshake{c: &connector{m: &module{cfg: testConfig(btl.Name{}, nil)}}}
	f.Fuzz(func(t *testing.T, b []byte) {
		if g, err := decode[greeting](b); err == nil {
			require.Equal(t, b, encode(g))
		}
		require.Error(t, h.verify(b), "it was made without the secret")
	})
}

// FuzzKey reads by a real key with bits flipped, since its addresses differ from run to run.
// It does not write, because the peer's memory is this process's.
func FuzzKey(f *testing.F) {
	const size = 8192
	reader, owner := openLocal(f, btl.Name{}), openLocal(f, btl.Name{Rank: 1})
	defer reader.Close()
	defer owner.Close()
	if reader.connect(owner); reader.ep.limits.MaxRDMA == 0 {
		f.Skip("the kernel does not copy between processes here")
	}
	s, genuine := owner.offer(size)
	defer func() { require.NoError(f, segment.Release(s)) }()
	for i := range s.Data {
		s.Data[i] = byte(i % 251)
	}
	le := binary.LittleEndian
	f.Add(make([]byte, keySize), 100, uint16(200))
	f.Add(make([]byte, len(genuine)), size-1, uint16(2))
	for i := range genuine {
		flips := make([]byte, len(genuine))
		flips[i] = 0xff
		f.Add(flips, i-keySize, uint16(size/2))
	}
	f.Fuzz(func(t *testing.T, flips []byte, offset int, n uint16) {
		key, dst := bytes.Clone(flips), make([]byte, n)
		for i := range min(len(key), len(genuine)) {
			key[i] ^= genuine[i]
		}
		err := reader.get(dst, key, offset)
		reader.ep.dropViews()
		switch {
		case len(key) != keySize && len(key) != len(genuine), offset < 0, uint64(offset)+uint64(n) > le.Uint64(key[8:]):
			require.ErrorIs(t, err, btl.ErrBounds)
		case bytes.Equal(key, genuine[:len(key)]):
			require.NoError(t, err)
			require.Equal(t, s.Data[offset:][:n], dst)
		}
	})
}
