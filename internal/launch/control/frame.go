// Package control is the protocol between rankrun and its agent on each host. It runs
// over the agent's standard input and output, be they pipes, ssh or srun.
//
//	rankrun                          agent
//	                              <- Greeting
//	Build ->                      <- Built                   (local agent only)
//	File..., Prepare ->           <- Ready
//	Start ->                                                 (once all hosts are ready)
//	PMI, Input, Signal, ... ->    <- PMI, Stdout, Exit, ...
//	                              <- Done
//
// rankrun answers Done by ending the stream. When it ends sooner, the agent kills all
// that it started and removes its files.
package control

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"io"
	"time"
)

const (
	// AgentFlag makes rankrun an agent. Local or Remote follows it.
	AgentFlag = "--agent"
	// Local marks rankrun's own child, which inherits rankrun's input as StdinFD.
	Local = "local"
	// Remote marks an agent across a network, where silence means loss.
	Remote = "remote"
	// StdinFD is where a local agent finds rankrun's standard input.
	StdinFD = 3

	// Greeting starts an agent's first line, and Version ends it.
	Greeting = "rankwire agent, protocol "
	// Version changes whenever a frame does.
	Version = "3"

	// Chunk is the most data in a frame of input, output or a file.
	Chunk = 64 << 10
	// Window is how many frames of input or output may await their Credit. With it,
	// a slow reader never holds up the other frames.
	Window = 32
)

// Kind says what a frame means, and which of its fields are used.
type Kind byte

// Frames in both directions.
const (
	Ping   Kind = iota
	PMI         // Rank, Data: one line
	Credit      // a frame of input or output was consumed
	OOB         // Rank, Value: the kind of a oob.Message, Data: its data. A trace counts as output
	Sync        // an agent sends it back, after the Exit of each rank that has ended
)

// Frames to an agent.
const (
	Build   Kind = iota + 16 // Value: program, Data: a Package
	File                     // Value: program, Data: the next piece of its executable
	Prepare                  // Data: a Plan
	Start
	Input  // Data; none at the end
	Signal // Value: the signal, for every rank. SIGUSR1 goes only to those that catch it
	Suspend
	Resume
	Kill
)

// Frames from an agent.
const (
	Built   Kind = iota + 32 // Value: program, Data: the executable's path
	Scratch                  // Data: the temporary folder that it has made
	Ready
	Failed // Value: exit code, Data: message
	Notice // Data: message
	Stdout // Rank, Data; none at the end
	Stderr // likewise
	Hangup // Rank closed its PMI socket. These come in the order in which it happened
	Exit   // Rank, Value: wait status
	Suspended
	OOBClosed // Rank: its OOB channel has ended
	Done
)

// Frame is one message. Data belongs to the connection once the frame is sent.
type Frame struct {
	Kind        Kind
	Rank, Value int
	Data        []byte
}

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
	Programs []Program
	Ranks    []Rank

	StdinRank  int  // -1 for none
	RelayStdin bool // input comes in frames, not on StdinFD

	BindTo         string // "", "core" or "socket"
	CoresPerRank   int
	ReportBindings bool

	KeepGoing bool
	Silence   time.Duration // for Conn.Allow
}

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

// Encode returns the Data for v. Unlike JSON, gob keeps strings that are not UTF-8.
func Encode[T Package | Plan](v T) []byte {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(v); err != nil {
		panic(err) // both types are plain data
	}
	return data.Bytes()
}

// Decode is the inverse of Encode.
func Decode[T Package | Plan](data []byte) (T, error) {
	var v T
	err := gob.NewDecoder(bytes.NewReader(data)).Decode(&v)
	return v, err
}

const (
	headerSize = 13
	maxData    = 64 << 20
	// srun holds a task's output back until it sees the end of a line.
	trailer = '\n'
)

var errGarbled = errors.New("the control stream is garbled: something else writes to it, or it passes through a terminal")

// write leaves errors to w's Flush.
func (f Frame) write(w *bufio.Writer) {
	header := append(w.AvailableBuffer(), byte(f.Kind))
	for _, n := range []int{f.Rank, f.Value, len(f.Data)} {
		header = binary.LittleEndian.AppendUint32(header, uint32(n))
	}
	_, _ = w.Write(header)
	_, _ = w.Write(f.Data)
	_ = w.WriteByte(trailer)
}

func readFrame(r io.Reader) (Frame, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return Frame{}, err
	}
	field := func(i int) int { return int(binary.LittleEndian.Uint32(header[1+4*i:])) }
	size := field(2)
	if Kind(header[0]) > Done || size > maxData {
		return Frame{}, errGarbled
	}
	data := make([]byte, size+1)
	if _, err := io.ReadFull(r, data); err != nil {
		return Frame{}, err
	}
	if data[size] != trailer {
		return Frame{}, errGarbled
	}
	return Frame{Kind(header[0]), field(0), field(1), data[:size]}, nil
}
