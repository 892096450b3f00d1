package control

import (
	"bufio"
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func stream(frames ...Frame) []byte {
	var b bytes.Buffer
	w := bufio.NewWriter(&b)
	for _, f := range frames {
		f.write(w)
	}
	w.Flush()
	return b.Bytes()
}

// FuzzFrames checks that whatever is taken for a frame is written back as it came.
func FuzzFrames(f *testing.F) {
	f.Add(stream(Frame{Stdout, 3, 0, []byte("line\n")}, Frame{Kind: Ping}, Frame{Kind: Done}))
	f.Add(stream(Wrap(1, Wrap(2, Frame{Kind: Lost, Data: []byte("why")}))))
	f.Add([]byte("Last login: yesterday\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for r := bytes.NewReader(data); ; {
			rest := data[len(data)-r.Len():]
			frame, err := readFrame(r)
			if err != nil {
				return
			}
			require.Equal(t, rest[:len(rest)-r.Len()], stream(frame))
			for frame.Kind == Forward {
				inner, err := frame.Unwrap()
				if err != nil {
					break
				}
				require.Equal(t, frame.Data, Wrap(frame.Rank, inner).Data)
				frame = inner
			}
		}
	})
}
