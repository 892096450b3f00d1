package monitor

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/rankwire/rankwire/internal/boot/oob"
)

// Trace is a file in the array form of the Trace Event format. That form needs no closing
// bracket, so the trace of a launcher that was killed still opens.
type Trace struct {
	file   *os.File
	w      *bufio.Writer
	hosts  []string    // by rank; empty where unknown
	epoch  int64       // the time that is written as 0
	tracks map[int]int // how many of a rank's have been named
	events int
	begun  bool
}

// OpenTrace prepares a trace for len(hosts) ranks, and leaves what the file holds until
// Begin. Times count from epoch, since a reader's float64 would lose the nanoseconds of a date.
func OpenTrace(path string, hosts []string, epoch time.Time) (*Trace, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return nil, fmt.Errorf("cannot write the trace: %w", err)
	}
	return &Trace{file: file, w: bufio.NewWriterSize(file, 64<<10), hosts: hosts, epoch: epoch.UnixNano(), tracks: map[int]int{}}, nil
}

// Begin empties the file, before any rank runs.
func (t *Trace) Begin() {
	t.begun = true
	_ = t.file.Truncate(0) // a pipe or a device refuses, and has nothing to empty
	_ = t.w.WriteByte('[') // close reports errors
}

func (t *Trace) add(rank int, timeline oob.Timeline) {
	for _, e := range timeline.Events {
		for ; t.tracks[rank] <= e.Track; t.tracks[rank]++ {
			t.name(rank, t.tracks[rank])
		}
		b := appendMicros(append(t.start(byte(e.Kind), rank, e.Track), `,"ts":`...), e.Time-t.epoch)
		switch e.Kind {
		case oob.Sent, oob.Received:
			// "bp" ties the arrow to the call around it, and not to the next one.
			b = strconv.AppendUint(append(b, `,"cat":"message","name":"message","bp":"e","id":"0x`...), e.Arrow, 16)
			b = append(b, '"')
		case oob.Whole:
			b = appendMicros(append(b, `,"dur":`...), int64(e.Duration))
			fallthrough
		default:
			b = appendString(append(b, `,"cat":"mpi","name":`...), e.Site.Call)
			b = appendString(append(b, `,"args":{"at":`...), e.Site.Place)
			if e.Detail != "" {
				b = appendString(append(b, `,"what":`...), e.Detail)
			}
			b = append(b, '}')
		}
		_, _ = t.w.Write(append(b, '}'))
	}
	_ = t.w.Flush()
}

// start begins an event. Viewers want a thread's id to be unique among all processes,
// and take 0 for the kernel's.
func (t *Trace) start(phase byte, rank, track int) []byte {
	b := t.w.AvailableBuffer()
	if t.events++; t.events > 1 {
		b = append(b, ',')
	}
	b = append(append(b, "\n"+`{"ph":"`...), phase)
	b = strconv.AppendInt(append(b, `","pid":`...), int64(rank+1), 10)
	return strconv.AppendInt(append(b, `,"tid":`...), int64(track*len(t.hosts)+rank+1), 10)
}

func (t *Trace) name(rank, track int) {
	label := func(kind, name string) {
		b := append(t.start('M', rank, track), `,"name":"`+kind+`","args":{"name":`...)
		_, _ = t.w.Write(append(appendString(b, name), "}}"...))
	}
	if track == 0 {
		name := "rank " + strconv.Itoa(rank)
		if t.hosts[rank] != "" {
			name += " on " + t.hosts[rank]
		}
		label("process_name", name)
	}
	label("thread_name", "calls "+strconv.Itoa(track+1))
}

func appendMicros(b []byte, ns int64) []byte {
	if ns < 0 { // a host's clock is behind
		b, ns = append(b, '-'), -ns
	}
	b = strconv.AppendInt(b, ns/1000, 10)
	return append(b, '.', '0'+byte(ns/100%10), '0'+byte(ns/10%10), '0'+byte(ns%10))
}

// appendString writes JSON's form of s. Package json would be linked into every rank for this alone.
func appendString(b []byte, s string) []byte {
	b = append(b, '"')
	for _, r := range s {
		if r < ' ' || r == '"' || r == '\\' {
			b = fmt.Appendf(b, `\u%04x`, r)
		} else {
			b = append(b, string(r)...)
		}
	}
	return append(b, '"')
}

func (t *Trace) close() error {
	if t.begun {
		_, _ = t.w.WriteString("\n]\n")
	}
	if err := cmp.Or(t.w.Flush(), t.file.Close()); err != nil {
		return fmt.Errorf("the trace is incomplete: %w", err)
	}
	return nil
}
