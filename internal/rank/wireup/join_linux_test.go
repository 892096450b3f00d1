package wireup

import (
	"bytes"
	"encoding/binary"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci/ccitls"
	"github.com/rankwire/rankwire/internal/platform"
	"github.com/rankwire/rankwire/internal/rank/settings"
	"github.com/rankwire/rankwire/pml"
)

// lone starts a job of one rank, and returns its introduction too.
func lone(t *testing.T, env map[string]string) (*Rank, []byte) {
	s, err := settings.Load(func(name string) string { return env[name] })
	require.NoError(t, err)
	s.IfInclude = []string{"lo"}
	r, err := Start(Options{Settings: s, OpenTLS: ccitls.Open})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.Halt()) })
	introduction, err := r.Introduce()
	require.NoError(t, err)
	return r, introduction
}

// numbered is message i of a stream: eager on both transports, on one, or on neither.
func numbered(i int) []byte {
	return bytes.Repeat(binary.LittleEndian.AppendUint32(nil, uint32(i)), []int{1, 300, 2, 8 << 10, 5, 40 << 10, 3}[i%7])
}

func TestJoinedPairMovesFromTCPToSharedMemoryInMidStream(t *testing.T) {
	if platform.Portable {
		t.Skip("the portable build has no shm")
	}
	a, ofA := lone(t, nil)
	b, ofB := lone(t, nil)
	ranks, names := []*Rank{a, b}, []btl.Name{a.Self, b.Self}
	for i, theirs := range [][]byte{ofB, ofA} {
		_, err := ranks[i].Learn(theirs)
		require.NoError(t, err)
	}
	// Each keeps a window of sends ahead of its receives, in both directions, until
	// both have been on shared memory for a while. A message's tag says that of its sender.
	const window, upgradeAt, afterwards = 100, 500, 500
	var both sync.WaitGroup
	for i, r := range ranks {
		r.Contact(names[1-i])
		c, peer := r.Engine.NewComm(2, i, names), 1-i
		both.Go(func() {
			var sends []pml.Handle
			in, sentOnShm, gotOnShm := make([]byte, 160<<10), 0, 0
			for got := 0; sentOnShm < afterwards || gotOnShm < afterwards; {
				for sentOnShm < afterwards && (len(sends) < got+window || gotOnShm == afterwards) {
					tag := 0
					if c.Path(peer, 0).Module == "shm" {
						tag, sentOnShm = 1, sentOnShm+1
					}
					sends = append(sends, c.Isend(&pml.Buffer{Data: numbered(len(sends))}, peer, tag, false))
				}
				if gotOnShm == afterwards {
					break
				}
				status, err := c.Recv(t.Context(), &pml.Buffer{Data: in, Elem: 1}, peer, pml.AnyTag)
				if !assert.NoError(t, err) || !assert.True(t, bytes.Equal(numbered(got), in[:status.Count]), "message %d", got) {
					c.Revoke()
					return
				}
				got, gotOnShm = got+1, gotOnShm+status.Tag
				if i == 0 && got == upgradeAt {
					assert.Equal(t, "cci-tcp", c.Path(peer, 0).Module)
					r.Upgrade(names[peer])
				}
			}
			for _, h := range sends {
				_, err := r.Engine.Wait(t.Context(), h)
				assert.NoError(t, err)
			}
			_, more, _ := c.Iprobe(&pml.Buffer{}, peer, pml.AnyTag)
			assert.False(t, more, "a message came twice")
		})
	}
	both.Wait()
}

func TestJobsThatCannotWorkTogetherAreToldWhy(t *testing.T) {
	r, _ := lone(t, map[string]string{"RANKWIRE_BTL": "cci-tcp"})
	for want, env := range map[string]map[string]string{
		"self,cci-tcp, and the other with self": {"RANKWIRE_BTL": "self"},
		"RANKWIRE_ENCRYPT=true":                 {"RANKWIRE_ENCRYPT": "on"},
		`RANKWIRE_COLL="allreduce=ring"`:        {"RANKWIRE_COLL": "allreduce=ring"},
		"RANKWIRE_CHECK=true":                   {"RANKWIRE_CHECK": "1"},
	} {
		other, introduction := lone(t, env)
		_, err := r.Learn(introduction)
		assert.ErrorContains(t, err, want)
		assert.Nil(t, r.secretOf(other.Self.Job))
	}
}

func TestEachPairOfJobsHasASecretOfItsOwn(t *testing.T) {
	a, ofA := lone(t, nil)
	b, ofB := lone(t, nil)
	c, ofC := lone(t, nil)
	for _, r := range []*Rank{a, b, c} {
		for _, introduction := range [][]byte{ofA, ofB, ofC} {
			_, err := r.Learn(introduction)
			require.NoError(t, err)
		}
	}
	assert.Equal(t, a.secretOf(b.Self.Job), b.secretOf(a.Self.Job))
	assert.NotContains(t, [][]byte{nil, a.secret, b.secret, a.secretOf(c.Self.Job), b.secretOf(c.Self.Job)}, a.secretOf(b.Self.Job))

	impostor, err := decodeIdentity(ofC)
	require.NoError(t, err)
	impostor.Name = b.Self
	_, err = a.Learn(impostor.encode())
	assert.ErrorContains(t, err, "two jobs claim")
}
