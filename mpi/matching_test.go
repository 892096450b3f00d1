package mpi_test

import (
	"context"
	"slices"
	"testing"

	"github.com/rankwire/rankwire/mpi"
	"github.com/rankwire/rankwire/mpi/mpitest"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// The model is MPI's rules at their plainest: two lists, each searched from its start.
// Rank 0 receives. Each send is followed by a marker on a communicator of its own,
// so that the order of arrival is known.

type modelSend struct {
	source, tag int
	data        []byte
	request     mpi.Request
}

type modelRecv struct {
	source, tag int
	buf         []byte
	request     mpi.Request
}

func (r *modelRecv) matches(s *modelSend) bool {
	return (r.source == mpi.AnySource || r.source == s.source) && (r.tag == mpi.AnyTag || r.tag == s.tag)
}

type model struct {
	data, markers []*mpi.Comm
	posted        []*modelRecv
	unexpected    []*modelSend
	sent          int
}

func (m *model) send(t *rapid.T) {
	m.sent++
	s := &modelSend{
		source: rapid.IntRange(0, len(m.data)-1).Draw(t, "source"), tag: rapid.IntRange(0, 2).Draw(t, "tag"),
		data: patterned(rapid.SampledFrom([]int{0, 1, 5000, 70000}).Draw(t, "size"), m.sent),
	}
	start := mpi.Isend[byte]
	if rapid.Bool().Draw(t, "synchronous") {
		start = mpi.Issend[byte]
	}
	s.request = start(m.data[s.source], s.data, 0, s.tag)
	require.NoError(t, mpi.WaitAll(mpi.Isend[byte](m.markers[s.source], nil, 0, 0), mpi.Irecv[byte](m.markers[0], nil, s.source, 0)))
	if i := slices.IndexFunc(m.posted, func(r *modelRecv) bool { return r.matches(s) }); i >= 0 {
		expectMatch(t, m.posted[i], s)
		m.posted = slices.Delete(m.posted, i, i+1)
	} else {
		m.unexpected = append(m.unexpected, s)
	}
}

func (m *model) drawRecv(t *rapid.T) *modelRecv {
	return &modelRecv{
		source: rapid.IntRange(mpi.AnySource, len(m.data)-1).Draw(t, "from"), tag: rapid.IntRange(mpi.AnyTag, 2).Draw(t, "tag"),
	}
}

func (m *model) post(t *rapid.T, r *modelRecv) {
	r.buf = make([]byte, 70000)
	r.request = mpi.Irecv(m.data[0], r.buf, r.source, r.tag)
	if i := slices.IndexFunc(m.unexpected, r.matches); i >= 0 {
		expectMatch(t, r, m.unexpected[i])
		m.unexpected = slices.Delete(m.unexpected, i, i+1)
	} else {
		m.posted = append(m.posted, r)
	}
}

func expectMatch(t *rapid.T, r *modelRecv, s *modelSend) {
	require.False(t, r.request.Cancel(), "the receive is not matched")
	status, err := r.request.Wait()
	require.NoError(t, err)
	require.Equal(t, mpi.Status{Source: s.source, Tag: s.tag, Count: len(s.data)}, status)
	require.True(t, slices.Equal(s.data, r.buf[:status.Count]))
	require.NoError(t, mpi.WaitAll(s.request))
}

func (m *model) probe(t *rapid.T) {
	r := m.drawRecv(t)
	status, found, err := mpi.Iprobe[byte](m.data[0], r.source, r.tag)
	require.NoError(t, err)
	i := slices.IndexFunc(m.unexpected, r.matches)
	if require.Equal(t, i >= 0, found); found {
		s := m.unexpected[i]
		require.Equal(t, mpi.Status{Source: s.source, Tag: s.tag, Count: len(s.data)}, status)
	}
}

func (m *model) cancelRecv(t *rapid.T, i int) {
	require.True(t, m.posted[i].request.Cancel(), "the receive is matched")
	require.ErrorIs(t, mpi.WaitAll(m.posted[i].request), context.Canceled)
	m.posted = slices.Delete(m.posted, i, i+1)
}

func (m *model) cancel(t *rapid.T) {
	switch i := rapid.IntRange(0, len(m.posted)+len(m.unexpected)).Draw(t, "victim") - len(m.posted); {
	case i < 0:
		m.cancelRecv(t, i+len(m.posted))
	case i < len(m.unexpected) && m.unexpected[i].request.Cancel():
		require.ErrorIs(t, mpi.WaitAll(m.unexpected[i].request), context.Canceled)
		m.unexpected = slices.Delete(m.unexpected, i, i+1)
	}
}

// A failure prints the -rapid.seed that repeats it.
func TestMatchingFollowsTheModel(t *testing.T) {
	const ranks = 3
	worlds := make(chan [2]*mpi.Comm, ranks)
	mpitest.Run(t, ranks, func(t *testing.T, c *mpi.Comm) {
		markers, err := c.Dup()
		require.NoError(t, err)
		worlds <- [2]*mpi.Comm{c, markers}
		defer func() { require.NoError(t, c.Barrier()) }()
		if c.Rank() != 0 {
			return
		}
		m := model{data: make([]*mpi.Comm, ranks), markers: make([]*mpi.Comm, ranks)}
		for range ranks {
			w := <-worlds
			m.data[w[0].Rank()], m.markers[w[0].Rank()] = w[0], w[1]
		}
		rapid.Check(t, func(t *rapid.T) {
			t.Repeat(map[string]func(*rapid.T){
				"send": m.send, "probe": m.probe, "cancel": m.cancel,
				"recv": func(t *rapid.T) { m.post(t, m.drawRecv(t)) },
			})
			for len(m.posted) > 0 {
				m.cancelRecv(t, 0)
			}
			for len(m.unexpected) > 0 {
				m.post(t, &modelRecv{source: mpi.AnySource, tag: mpi.AnyTag})
			}
		})
	})
}
