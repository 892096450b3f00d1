package join

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"

	"github.com/rankwire/rankwire/internal/boot/meet"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/element"
	"github.com/rankwire/rankwire/pml"
)

// value is what the ranks tell each other while they merge.
type value interface {
	bool | []byte | [][]byte | roster | failure | meet.Hello
}

func encode[T value](v T) []byte {
	var data bytes.Buffer
	_ = gob.NewEncoder(&data).Encode(v) // the types are plain data
	return data.Bytes()
}

func decode[T value](data []byte) (v T, err error) {
	err = gob.NewDecoder(bytes.NewReader(data)).Decode(&v)
	return v, err
}

func bytesBuffer(data []byte) *pml.Buffer { return &pml.Buffer{Data: data, Elem: 1} }

func into(data *[]byte) func(int) []byte {
	return func(n int) []byte {
		*data = make([]byte, n)
		return *data
	}
}

func (m *merger) collective(src []byte) *comm.Collective {
	return &comm.Collective{Name: "Join", Shape: comm.Shape{Element: element.Bytes(), Root: m.root}, Src: src}
}

// gather returns the values of a side on its root.
func gather[T value](m *merger, own T) ([]T, error) {
	var data []byte
	encoded := encode(own)
	counts, err := m.side.Gatherv(context.Background(), m.collective(encoded), into(&data), len(encoded))
	all := make([]T, len(counts))
	for i := 0; i < len(all) && err == nil; i++ {
		all[i], err = decode[T](data[:counts[i]])
		data = data[counts[i]:]
	}
	return all, err
}

func broadcast[T value](m *merger, v T) (T, error) {
	data, err := m.side.Bcastv(context.Background(), m.collective(encode(v)))
	if err != nil {
		return v, err
	}
	return decode[T](data)
}

// exchange sends a value to the other root, and returns that one's.
func exchange[T value](m *merger, ours T) (theirs T, err error) {
	var data []byte
	for from := 0; from < 2 && err == nil; from++ {
		switch err = m.ctx.Err(); {
		case err != nil:
		case from == m.bridge.Rank:
			err = m.bridge.PML.Send(m.ctx, bytesBuffer(encode(ours)), 1-from, 0, false)
		default:
			_, err = m.bridge.PML.RecvGrow(m.ctx, bytesBuffer(nil), from, 0, into(&data))
		}
	}
	switch {
	case errors.Is(err, pml.ErrRevoked):
		return theirs, fmt.Errorf("%w: the other job gave up joining", pml.ErrPeerLost)
	case err != nil:
		return theirs, err
	}
	return decode[T](data)
}

// failure is an error on its way to the other ranks. The zero value is nil.
type failure struct {
	Report   comm.Report
	Rejected bool
	Reason   string
}

func failureOf(err error) (f failure) {
	if err == nil {
		return f
	}
	f.Report = comm.ReportOf(err)
	if rejected, ok := errors.AsType[*meet.RejectedError](err); ok {
		f.Rejected, f.Reason = true, rejected.Reason
	}
	return f
}

func (f failure) err() error {
	if f == (failure{}) {
		return nil
	}
	return f
}

func (f failure) Error() string { return f.Report.Text }

func (f failure) Unwrap() []error {
	wrapped := f.Report.Unwrap()
	if f.Rejected {
		wrapped = append(wrapped, &meet.RejectedError{Reason: f.Reason})
	}
	return wrapped
}
