// Package psk makes TLS connections between parties that share a secret, and have no certificates.
//
// crypto/tls has no pre-shared keys. So the handshake is anonymous, and each side then signs the
// session's exported key (RFC 9266) with the secret. Someone in the middle has two sessions, and can sign
// for neither. The client signs first, so a stranger who calls gets nothing from which to guess the secret.
//
// The functions wait for as long as the connection's deadline allows, and leave closing it to the caller.
package psk

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"io"
	"net"
)

// ErrSecret says that the two sides have different secrets.
var ErrSecret = errors.New("the secrets differ")

func newConfig() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS13, InsecureSkipVerify: true, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true}
}

// Client proves the secret on conn, and has the server do so. Identity tells the server which secret it is.
func Client(conn net.Conn, identity uint64, secret []byte) (*tls.Conn, error) {
	c := tls.Client(conn, newConfig())
	binding, err := handshake(c)
	if err != nil {
		return nil, err
	}
	if _, err := c.Write(append(binary.LittleEndian.AppendUint64(nil, identity), sign(secret, "client", binding)...)); err != nil {
		return nil, err
	}
	proof := make([]byte, sha256.Size)
	if _, err := io.ReadFull(c, proof); err != nil {
		return nil, err
	}
	if !hmac.Equal(proof, sign(secret, "server", binding)) {
		return nil, ErrSecret
	}
	return c, nil
}

// Server answers any number of clients at once.
type Server struct {
	config   *tls.Config
	secretOf func(identity uint64) []byte
}

// NewServer takes a function that returns nil for an identity which it does not know.
func NewServer(secretOf func(identity uint64) []byte) (*Server, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	blank := new(x509.Certificate) // TLS needs one, but nobody trusts it
	certificate, err := x509.CreateCertificate(rand.Reader, blank, blank, public, private)
	if err != nil {
		return nil, err
	}
	config := newConfig()
	config.Certificates = []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}
	return &Server{config, secretOf}, nil
}

// Accept is the other side of Client.
func (s *Server) Accept(conn net.Conn) (_ *tls.Conn, identity uint64, err error) {
	c := tls.Server(conn, s.config)
	binding, err := handshake(c)
	if err != nil {
		return nil, 0, err
	}
	claim := make([]byte, 8+sha256.Size)
	if _, err := io.ReadFull(c, claim); err != nil {
		return nil, 0, err
	}
	identity = binary.LittleEndian.Uint64(claim)
	secret := s.secretOf(identity)
	if len(secret) == 0 || !hmac.Equal(claim[8:], sign(secret, "client", binding)) {
		_, _ = c.Write(make([]byte, sha256.Size)) // this fails the client's check in turn
		return nil, 0, ErrSecret
	}
	if _, err := c.Write(sign(secret, "server", binding)); err != nil {
		return nil, 0, err
	}
	return c, identity, nil
}

// handshake returns bytes that only the two ends of this session know.
func handshake(c *tls.Conn) ([]byte, error) {
	if err := c.Handshake(); err != nil {
		return nil, err
	}
	state := c.ConnectionState()
	return state.ExportKeyingMaterial("EXPORTER-Channel-Binding", nil, sha256.Size)
}

func sign(secret []byte, role string, binding []byte) []byte {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte("rankwire tls " + role))
	mac.Write(binding)
	return mac.Sum(nil)
}
