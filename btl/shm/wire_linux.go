//go:build !portable

package shm

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"github.com/rankwire/rankwire/btl"
)

// version covers the address, the greeting and the layout of shared memory.
// It is the first byte of both messages in every version.
const version = 2

type address struct {
	Version  uint8
	Host     [8]byte
	Instance [16]byte // new each time a module opens, so a rank that came back is told from the one that left
}

// socket is in the abstract namespace: it has no file, and goes with the process.
func (a address) socket() string { return fmt.Sprintf("@rankwire-%x", a.Instance) }

// hostID is equal where abstract sockets reach: one kernel, one network namespace.
// Without /proc all hosts look alike, and the dial itself finds out.
func hostID() [8]byte {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/net")
	sum := sha256.Sum256(append(boot, namespace...))
	return [8]byte(sum[:])
}

// kind is the second byte of a message on a socket.
type kind uint8

const (
	kindGreeting kind = iota
	kindAnswer        // it brings only descriptors
	kindCrossed       // both dialled, and the other connection wins
	kindRefusal       // the reason follows, as text
)

const maxMessage = 512

// notice is any message but a greeting.
func notice(k kind, text string) []byte {
	return append([]byte{version, byte(k)}, text[:min(len(text), maxMessage-2)]...)
}

var (
	errCrossed   = errors.New("both sides dialled")
	errMalformed = errors.New("malformed shm address or greeting")
)

// expect returns nil for a message of the wanted kind, and otherwise what came in its place.
func expect(want kind, b []byte) error {
	switch err := checkVersion(b); {
	case err != nil:
		return err
	case len(b) < 2:
		return errMalformed
	case kind(b[1]) == want:
		return nil
	case kind(b[1]) == kindCrossed:
		return errCrossed
	case kind(b[1]) == kindRefusal:
		return fmt.Errorf("the peer refused: %s", b[2:])
	}
	return errMalformed
}

// greeting is sent once each way.
type greeting struct {
	Version    uint8
	Kind       kind
	From, To   btl.Name
	Instance   [16]byte
	InstanceAt uint64 // where Instance lies in the sender's memory, for the RDMA probe
	Geometry   geometry
	EagerLimit uint32
	Bit        uint32 // the receiver's bit in the sender's news
	Proof      [sha256.Size]byte
}

// proof shows that the sender knows the secret, and means this one instance of the receiver.
func (g greeting) proof(secret []byte, receiver [16]byte) [sha256.Size]byte {
	g.Proof = [sha256.Size]byte{}
	mac := hmac.New(sha256.New, secret)
	mac.Write(receiver[:])
	mac.Write(encode(g))
	return [sha256.Size]byte(mac.Sum(nil))
}

func encode[T address | greeting](v T) []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, v) // both types have a fixed size
	return b
}

func decode[T address | greeting](b []byte) (v T, err error) {
	if err := checkVersion(b); err != nil {
		return v, err
	}
	if n, err := binary.Decode(b, binary.LittleEndian, &v); err != nil || n != len(b) {
		return v, errMalformed
	}
	return v, nil
}

func checkVersion(b []byte) error {
	if len(b) > 0 && b[0] != version {
		return fmt.Errorf("the peer speaks shm version %d and this rank %d: build all ranks with one release of Rankwire", b[0], version)
	}
	return nil
}
