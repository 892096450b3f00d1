package psk

import (
	"crypto/tls"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func newServer(t *testing.T) *Server {
	t.Helper()
	s, err := NewServer(func(identity uint64) []byte { return map[uint64][]byte{7: []byte("seven")}[identity] })
	require.NoError(t, err)
	return s
}

// serve returns the client's end of a connection, and the server's verdict.
func serve(t *testing.T, s *Server) (net.Conn, <-chan error) {
	t.Helper()
	ours, theirs := net.Pipe()
	t.Cleanup(func() { ours.Close() })
	verdict := make(chan error, 1)
	go func() {
		defer theirs.Close()
		_, _, err := s.Accept(theirs)
		verdict <- err
	}()
	return ours, verdict
}

func TestOnlyTheSecretOfTheIdentityIsAccepted(t *testing.T) {
	for _, c := range []struct {
		identity uint64
		secret   string
		want     error
	}{{7, "seven", nil}, {7, "eight", ErrSecret}, {8, "seven", ErrSecret}, {8, "", ErrSecret}} {
		conn, verdict := serve(t, newServer(t))
		_, err := Client(conn, c.identity, []byte(c.secret))
		assert.Equal(t, c.want, err)
		assert.Equal(t, c.want, <-verdict)
	}
}

func TestARelayWithSessionsOfItsOwnIsRefused(t *testing.T) {
	toServer, verdict := serve(t, newServer(t))
	client, fromClient := net.Pipe()
	defer client.Close()
	inner, outer := tls.Server(fromClient, newServer(t).config), tls.Client(toServer, newConfig())
	go func() { _, _ = io.Copy(outer, inner) }()
	go func() { _, _ = io.Copy(inner, outer) }()
	_, err := Client(client, 7, []byte("seven"))
	assert.Equal(t, ErrSecret, err)
	assert.Equal(t, ErrSecret, <-verdict)
}
