// Package coordinator starts a job that has no launcher. Rank 0 listens at a known address, and
// serves PMI-1 and the monitor to the others, over one TLS connection each.
//
//	a rank                        rank 0
//	  hello ────────────────────▶
//	  ◀────────────────────────── start, once all are there; or a refusal
//	  PMI, OOB messages ◀───────▶
//
// Frames are those of the OOB channel, with the further kinds below.
package coordinator

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"

	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/pml"
)

// version changes whenever a frame does. A hello and a refusal can be read by all versions.
const version = 100 + oob.Version

const (
	kindHello   oob.Kind = iota + 64 // a hello
	kindStart                        // nothing
	kindRefusal                      // a refusal. From a rank, it says why that could not start
	kindLeave                        // nothing. The rank waits no longer, and a refusal tells it who is missing
	kindPMI                          // a line
	kindAbort                        // an abort
)

// hello introduces a process.
type hello struct {
	Version, Rank, Size int
	Process             string // for people
	Nonce               string // by which rank 0 knows its own call
	Host                string // equal for ranks that can share memory
}

func newHello(cfg Config) hello {
	name, _ := os.Hostname()
	return hello{
		Version: version, Rank: cfg.Rank, Size: cfg.Size, Process: fmt.Sprintf("process %d on %s", os.Getpid(), name),
		Nonce: rand.Text(), Host: fmt.Sprint(name, namespace(), os.Getuid()),
	}
}

func (h hello) String() string { return fmt.Sprintf("rank %d (%s)", h.Rank, h.Process) }

// refusal says why a rank cannot be part of the job.
type refusal struct {
	Text              string
	Invalid, TimedOut bool
}

func invalid(format string, args ...any) *refusal {
	return &refusal{Text: fmt.Sprintf(format, args...), Invalid: true}
}

func (r *refusal) Error() string { return r.Text }

func (r *refusal) Is(target error) bool {
	return r.Invalid && target == pml.ErrInvalid || r.TimedOut && target == context.DeadlineExceeded
}

// abort ends every rank.
type abort struct {
	Code int
	Text string
}

type payload interface{ hello | refusal | abort }

func encode[T payload](kind oob.Kind, v T) oob.Message {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err) // the types are plain data
	}
	return oob.Message{Kind: kind, Data: data}
}

func decode[T payload](m oob.Message) (v T, err error) {
	err = json.Unmarshal(m.Data, &v)
	return v, err
}

func refusalIn(m oob.Message) *refusal {
	r, err := decode[refusal](m)
	if err != nil || m.Kind != kindRefusal {
		return &refusal{Text: "the other side sent a malformed frame"}
	}
	return &r
}
