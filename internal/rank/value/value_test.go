package value

import (
	"encoding/gob"
	"errors"
	"math/big"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/pml"
)

type (
	record struct {
		Name  string
		When  time.Time
		Extra any
	}
	point struct{ X, Y int }
	level uint8

	// picky encodes itself, and refuses its zero value.
	picky string

	// filler's encoder fills an interface, which was nil when the value was walked.
	filler struct{ target *any }
	lazy   struct {
		First filler
		Later []any
	}
)

func (p picky) GobEncode() ([]byte, error) {
	if p == "" {
		return nil, errors.New("it is blank")
	}
	return []byte(strings.ToUpper(string(p))), nil
}

func (p *picky) GobDecode(data []byte) error {
	*p = picky(strings.ToLower(string(data)))
	return nil
}

func (f filler) GobEncode() ([]byte, error) {
	*f.target = point{1, 2}
	return nil, nil
}

func (*filler) GobDecode([]byte) error { return nil }

func codecOf[T any](t testing.TB) *Codec[T] {
	c, err := For[T](new(Cache))
	require.NoError(t, err)
	return c
}

func encode[T any](t testing.TB, c *Codec[T], v T) []byte {
	message, err := c.Append(nil, v)
	require.NoError(t, err)
	return message
}

func decodes[T any](t testing.TB, c *Codec[T], message []byte, want T) {
	t.Helper()
	got, err := c.Decode(message)
	assert.NoError(t, err)
	assert.Equal(t, want, got)
}

// records returns values whose interfaces need every sort of definition.
func records() (all []record) {
	for _, v := range []any{record{}, point{}, level(0), picky(""), []any{}, map[string]any{}, time.Time{}, new(big.Int)} {
		gob.Register(v)
	}
	when := time.Unix(5, 0).UTC()
	for _, extra := range []any{
		nil, 1, "text", []byte{1}, []int{1}, point{1, 2}, level(3), picky("word"), when, big.NewInt(7),
		record{Extra: point{3, 4}}, record{Extra: record{Extra: level(1)}}, []any{point{}, nil, level(2)}, []any{level(2), point{}},
		map[string]any{"a": point{5, 6}, "b": when, "c": []any{big.NewInt(8)}}, strings.Repeat("long", maxKeptBytes),
	} {
		all = append(all, record{"name", when, extra})
	}
	return all
}

func TestMessagesDecodeInAnyOrderAndAlone(t *testing.T) {
	sender, receiver := codecOf[record](t), codecOf[record](t)
	values := append(records(), records()...)
	var messages [][]byte
	for _, v := range values {
		messages = append(messages, encode(t, sender, v))
	}
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(len(values)) {
		decodes(t, receiver, messages[i], values[i])
		decodes(t, codecOf[record](t), messages[i], values[i])
	}
}

func TestGoroutinesShareACodec(t *testing.T) {
	c, values := codecOf[record](t), records()
	var all sync.WaitGroup
	for range 2 * maxIdle {
		all.Go(func() {
			for _, v := range values {
				message, err := c.Append(nil, v)
				assert.NoError(t, err)
				decodes(t, c, message, v)
			}
		})
	}
	all.Wait()
}

func TestFailureLeavesLaterValuesUnharmed(t *testing.T) {
	c := codecOf[record](t)
	for _, v := range records()[:15] {
		_, err := c.Append(nil, record{Extra: picky("")})
		require.ErrorIs(t, err, pml.ErrInvalid)
		require.ErrorContains(t, err, "it is blank")
		message := encode(t, c, v)
		for _, n := range []int{0, 1, 2, len(message) / 2, len(message) - 1} {
			_, err := c.Decode(message[:n])
			require.ErrorIs(t, err, pml.ErrTypeMismatch)
			decodes(t, c, message, v)
		}
	}
}

func TestDefinitionsThatWereNotForeseenAreInEveryMessage(t *testing.T) {
	gob.Register(point{})
	c, want := codecOf[lazy](t), lazy{Later: []any{point{1, 2}}}
	for range 3 {
		later := []any{nil}
		message := encode(t, c, lazy{filler{&later[0]}, later})
		decodes(t, c, message, want)
		decodes(t, codecOf[lazy](t), message, want)
	}
}

func TestStringMatchesAPointerToOne(t *testing.T) {
	type name string
	text := name("not UTF-8: \xff")
	direct, indirect := codecOf[string](t), codecOf[*name](t)
	require.Equal(t, direct.Element, indirect.Element)
	decodes(t, indirect, encode(t, direct, string(text)), &text)
	decodes(t, direct, encode(t, indirect, &text), string(text))
	decodes(t, codecOf[name](t), encode(t, codecOf[name](t), text), text)
	_, err := codecOf[[]int](t).Decode(encode(t, direct, "text"))
	assert.ErrorContains(t, err, "it is a string")
}

func TestStructMatchesAPointerToOne(t *testing.T) {
	direct, indirect := codecOf[record](t), codecOf[*record](t)
	for _, v := range append(records(), record{}) {
		decodes(t, indirect, encode(t, direct, v), &v)
		decodes(t, direct, encode(t, indirect, &v), v)
	}
	decodes(t, direct, encode(t, indirect, nil), record{})
}

func TestStringWithAnEncoderOfItsOwnUsesIt(t *testing.T) {
	c := codecOf[picky](t)
	message := encode(t, c, "word")
	assert.Contains(t, string(message), "WORD")
	decodes(t, c, message, "word")
}

func TestValueSharesNoMemoryWithItsMessageOrTheNextValue(t *testing.T) {
	c := codecOf[map[string][]byte](t)
	first, second := map[string][]byte{"a": {1}}, map[string][]byte{"b": {2}}
	message := encode(t, c, first)
	got, err := c.Decode(message)
	require.NoError(t, err)
	clear(message)
	decodes(t, c, encode(t, c, second), second)
	assert.Equal(t, first, got)
}

func TestWhatIsKeptIsBounded(t *testing.T) {
	large := codecOf[[]byte](t)
	decodes(t, large, encode(t, large, make([]byte, maxKeptBytes)), make([]byte, maxKeptBytes))
	assert.Empty(t, large.encoders.items)
	assert.Empty(t, large.decoders.items)

	c := codecOf[any](t)
	for n := range 3 * maxIdle {
		v := reflect.Zero(reflect.ArrayOf(n, reflect.TypeFor[int]())).Interface()
		gob.Register(v)
		decodes(t, c, encode(t, c, v), v)
	}
	assert.Len(t, c.encoders.items, maxIdle)
	assert.Len(t, c.decoders.items, maxIdle)
}

func FuzzNoMessageSpoilsTheNext(f *testing.F) {
	c, values := codecOf[record](f), records()[:15]
	for _, v := range values {
		f.Add(encode(f, c, v))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		if _, err := c.Decode(message); err != nil {
			require.ErrorIs(t, err, pml.ErrTypeMismatch)
		}
		v := values[len(message)%len(values)]
		decodes(t, c, encode(t, c, v), v)
	})
}
