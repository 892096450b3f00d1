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
//
// A relay starts agents and further relays for rankrun, and carries their frames inside its own.
//
//	rankrun                          relay
//	                              <- Greeting
//	Connect ->                    <- Forward(Greeted)        (for each child)
//	File..., Copy ->
//	Forward(...) ->               <- Forward(...)
//	                              <- Forward(Lost), Forward(Reaped)
//	Kill ->                       <- Done                    (once it has no child)
package control

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
)

const (
	// AgentFlag makes rankrun an agent. Local, Remote or Relay follows it.
	AgentFlag = "--agent"
	// Local marks rankrun's own child, which inherits rankrun's input as StdinFD.
	Local = "local"
	// Remote marks an agent across a network, where silence means loss.
	Remote = "remote"
	// Relay marks a relay, which is always across a network.
	Relay = "relay"
	// StdinFD is where a local agent finds rankrun's standard input.
	StdinFD = 3

	// Greeting starts an agent's first line, and Version ends it.
	Greeting = "rankwire agent, protocol "
	// Version changes whenever a frame does.
	Version = "5"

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
	Ping    Kind = iota
	PMI          // Rank, Data: one line
	Credit       // a frame of input or output was consumed
	OOB          // Rank, Value: the kind of a oob.Message, Data: its data. A trace counts as output
	Sync         // an agent sends it back, after the Exit of each rank that has ended
	Forward      // Rank: a relay's child, and the rest a frame to or from it. See Wrap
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

// Frames to a relay. It also takes File, Suspend, Resume and Kill, and drops its files at Start.
const (
	Connect    Kind = iota + 26 // Rank: a new child, Data: a Target
	Copy                        // Rank: a child, Value: a program to send it in File frames
	Disconnect                  // Rank: a child to give up
)

// Frames from an agent.
const (
	Built   Kind = iota + 32 // Value: program, Data: the executable's path
	Scratch                  // Data: the temporary folder that it has made
	Ready                    // Data: a Topology, if the plan is a survey
	Failed                   // Value: exit code, Data: message
	Notice                   // Data: message
	Stdout                   // Rank, Data; none at the end
	Stderr                   // likewise
	Hangup                   // Rank closed its PMI socket. These come in the order in which it happened
	Exit                     // Rank, Value: wait status
	Suspended
	OOBClosed // Rank: its OOB channel has ended
	Killed    // Rank had not ended when Kill came
	Done
)

// News of an agent or relay, from whoever started it. On a stream they come only inside a Forward.
const (
	Greeted Kind = iota + 48
	Lost         // Data: why its stream has ended or fallen silent. It follows Done too, and may come twice
	Reaped       // its process is gone, and nothing follows
)

// Frame is one message. Data belongs to the connection once the frame is sent.
type Frame struct {
	Kind        Kind
	Rank, Value int
	Data        []byte
}

const (
	headerSize = 13
	maxData    = 64 << 20
	// srun holds a task's output back until it sees the end of a line.
	trailer = '\n'
)

var errGarbled = errors.New("the control stream is garbled: something else writes to it, or it passes through a terminal")

// Wrap returns the Forward frame that carries f to or from a relay's child.
func Wrap(child int, f Frame) Frame {
	return Frame{Kind: Forward, Rank: child, Data: append(f.appendHeader(make([]byte, 0, headerSize+len(f.Data))), f.Data...)}
}

// Unwrap returns the frame inside a Forward frame.
func (f Frame) Unwrap() (Frame, error) {
	if len(f.Data) < headerSize {
		return Frame{}, errGarbled
	}
	inner, size, err := parseHeader(f.Data)
	if err != nil || size != len(f.Data)-headerSize {
		return Frame{}, errGarbled
	}
	inner.Data = f.Data[headerSize:]
	return inner, nil
}

func (f Frame) appendHeader(b []byte) []byte {
	b = append(b, byte(f.Kind))
	for _, n := range []int{f.Rank, f.Value, len(f.Data)} {
		b = binary.LittleEndian.AppendUint32(b, uint32(n))
	}
	return b
}

func parseHeader(header []byte) (f Frame, size int, err error) {
	field := func(i int) uint32 { return binary.LittleEndian.Uint32(header[1+4*i:]) }
	if field(0) > math.MaxInt32 || field(2) > maxData {
		return Frame{}, 0, errGarbled
	}
	return Frame{Kind: Kind(header[0]), Rank: int(field(0)), Value: int(field(1))}, int(field(2)), nil
}

// write leaves errors to w's Flush.
func (f Frame) write(w *bufio.Writer) {
	_, _ = w.Write(f.appendHeader(w.AvailableBuffer()))
	_, _ = w.Write(f.Data)
	_ = w.WriteByte(trailer)
}

func readFrame(r io.Reader) (Frame, error) {
	var header [headerSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return Frame{}, err
	}
	f, size, err := parseHeader(header[:])
	if err != nil || f.Kind > Done {
		return Frame{}, errGarbled
	}
	data := make([]byte, size+1)
	if _, err := io.ReadFull(r, data); err != nil {
		return Frame{}, err
	}
	if data[size] != trailer {
		return Frame{}, errGarbled
	}
	f.Data = data[:size]
	return f, nil
}
