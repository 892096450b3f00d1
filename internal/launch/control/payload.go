package control

import (
	"bytes"
	"encoding/gob"
	"time"

	"github.com/rankwire/rankwire/internal/launch/topology"
)

// Package is Go source to build.
type Package struct {
	Name   string // as the user wrote it
	Dir    string
	Target string // "." or a file in Dir
	Tags   string
	Env    []string
}

// Plan is one host's part of a job.
type Plan struct {
	Size     int
	Programs map[int]Program // those that Ranks name
	Ranks    []Rank

	LibMPI        string // the path of the C library, for ranks that are not in Go
	LibMPIShipped bool   // it came in File frames, as program LibMPI

	StdinRank  int  // -1 for none
	RelayStdin bool // input comes in frames, not on StdinFD

	Binding        topology.Policy
	ReportBindings bool
	GPUs           topology.GPUPolicy
	Interface      string // for messages, as a host file names it
	Survey         bool   // no rank will start, and Ready is to carry the host's topology

	KeepGoing bool
	Silence   time.Duration // for Conn.Allow
}

// LibMPI stands for the C library where a frame names a program.
const LibMPI = 1<<31 - 1

// Program is what some ranks run.
type Program struct {
	Args        []string
	Shipped     bool     // the executable came in File frames
	Env         []string // on top of the agent's own
	Dir         string
	DirOptional bool // without Dir, stay in the agent's folder
}

// Rank is a process to start.
type Rank struct{ Rank, Program int }

// Route is how a host is reached.
type Route int

// The routes.
const (
	Direct Route = iota // it is this host
	ViaSSH              // or the user's launch agent
	ViaSrun
)

// Target is an agent or a relay to start.
type Target struct {
	Host  string
	Route Route
	Role  string // Local, Remote or Relay

	Client  []string      // in place of ssh
	Options []string      // for ssh, Client or srun
	Dir     string        // where Client runs, if that folder exists
	Path    string        // where rankrun is sought first
	Preload bool          // rankrun is copied instead
	Silence time.Duration // for Conn.Allow
}

type payload interface {
	Package | Plan | Target | topology.Topology
}

// Encode returns the Data for v. Unlike JSON, gob keeps strings that are not UTF-8.
func Encode[T payload](v T) []byte {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(v); err != nil {
		panic(err) // the types are plain data
	}
	return data.Bytes()
}

// Decode is the inverse of Encode.
func Decode[T payload](data []byte) (T, error) {
	var v T
	err := gob.NewDecoder(bytes.NewReader(data)).Decode(&v)
	return v, err
}
