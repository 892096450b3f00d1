package sendq

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestQueueReadsBackWhatWasAppendedWhateverLendersDo(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	q := New(new(Pool))
	var want []byte // the whole stream
	lent := map[Lender][][]byte{}
	for range 3000 {
		data := make([]byte, 1+random.IntN(6000))
		_, _ = source.Read(data)
		lender := Lender(1 + random.IntN(3))
		switch random.IntN(5) {
		case 0:
			want = append(want, data...)
			copy(q.Reserve(len(data)), data)
		case 1:
			want = append(want, data...)
			q.Borrow(data, lender)
			lent[lender] = append(lent[lender], data)
		case 2:
			q.GiveBack(lender)
			for _, data := range lent[lender] {
				clear(data)
			}
			delete(lent, lender)
		default:
			at, n := q.Sent(), min(len(data), q.Unsent())
			for end := at + int64(n); at < end; {
				piece := q.Piece(at, int(end-at))
				require.Equal(t, want[at:][:len(piece)], piece)
				at += int64(len(piece))
			}
			q.Advance(n)
			q.Release(q.Sent() - int64(n/2))
		}
	}
	require.Equal(t, len(want), int(q.Sent())+q.Unsent())
	q.Discard()
	require.Zero(t, q.Held())
	require.Zero(t, q.Copied())
}
