package meet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const secret = "sixteen bytes or more"

func hello(note string) Hello { return Hello{Size: 3, Note: note, Contact: []byte("contact")} }
func agree(Hello) error       { return nil }

// admitted is a meeting, and the hello that led to it.
type admitted struct {
	Meeting
	theirs Hello
}

// serving returns a listener that meets whomever admit agrees to, and its meetings.
func serving(t *testing.T, admit func(Hello) error) (*Listener, <-chan admitted) {
	l, err := Listen("127.0.0.1:0", secret)
	require.NoError(t, err)
	t.Cleanup(func() { l.Close() })
	meetings := make(chan admitted, 1)
	go func() {
		for {
			var theirs Hello
			m, err := l.Accept(t.Context(), hello("listener"), func(_ string, h Hello) error { theirs = h; return admit(h) })
			if err != nil {
				return
			}
			meetings <- admitted{m, theirs}
		}
	}()
	return l, meetings
}

func expectMeeting(t *testing.T, l *Listener, meetings <-chan admitted) uint64 {
	t.Helper()
	note := strings.Repeat("n", MaxText)
	var id uint64
	m, err := Dial(t.Context(), l.Addr(), secret, hello(note), func(theirs Hello) error {
		id, theirs.Meeting = theirs.Meeting, 0
		assert.Equal(t, hello("listener"), theirs)
		return nil
	})
	require.NoError(t, err)
	heard := hello(note)
	heard.Meeting = id
	assert.Equal(t, admitted{m, heard}, <-meetings)
	assert.True(t, m.Confirmed)
	return id
}

func TestDiallerThatDoesNotRunHoldsNobodyUpAndJoinsLater(t *testing.T) {
	l, meetings := serving(t, agree)
	stopped, resume, joined := make(chan struct{}, 2), make(chan struct{}), make(chan error)
	go func() {
		_, err := Dial(t.Context(), l.Addr(), secret, hello("slow"), func(Hello) error {
			stopped <- struct{}{}
			<-resume
			return nil
		})
		joined <- err
	}()
	<-stopped
	expectMeeting(t, l, meetings)

	close(resume)
	require.NoError(t, <-joined)
	assert.Equal(t, "slow", (<-meetings).theirs.Note)
}

func TestEachMeetingHasAnIDOfItsOwn(t *testing.T) {
	l, meetings := serving(t, agree)
	assert.NotEqual(t, expectMeeting(t, l, meetings), expectMeeting(t, l, meetings)) //nolint:testifylint // two meetings
}

func TestLongReasonIsCutBetweenCharacters(t *testing.T) {
	l, _ := serving(t, func(Hello) error { return errors.New(strings.Repeat("€", MaxText)) })
	_, err := Dial(t.Context(), l.Addr(), secret, hello(""), agree)
	assert.Equal(t, &RejectedError{Reason: strings.Repeat("€", MaxText/3)}, err)
}

func TestWrongSecretIsToldWithoutAnAccept(t *testing.T) {
	l, err := Listen("127.0.0.1:0", secret)
	require.NoError(t, err)
	defer l.Close()
	_, err = Dial(t.Context(), l.Addr(), secret+"!", hello(""), agree)
	assert.ErrorIs(t, err, ErrSecret)
}

func TestCallerThatGivesUpIsPassedOver(t *testing.T) {
	l, meetings := serving(t, agree)
	_, err := Dial(t.Context(), l.Addr(), secret, hello("fickle"), func(Hello) error { return io.ErrNoProgress })
	assert.ErrorIs(t, err, io.ErrNoProgress)
	expectMeeting(t, l, meetings)
}

func TestCallerThatHangsUpIsNotHeldForAccept(t *testing.T) {
	l, err := Listen("127.0.0.1:0", secret)
	require.NoError(t, err)
	defer l.Close()
	ours, theirs := net.Pipe()
	go func() {
		_, _ = call(hangsUpAfterHello{theirs}, secret, Hello{Size: 1, Contact: make([]byte, longHello)}, agree)
	}()
	l.hold(ours)
	_, err = ours.Write([]byte{0})
	assert.ErrorIs(t, err, io.ErrClosedPipe)
}

// longHello is longer than anything in TLS's handshake.
const longHello = 10_000

type hangsUpAfterHello struct{ net.Conn }

func (c hangsUpAfterHello) Write(b []byte) (int, error) {
	if len(b) > longHello {
		defer c.Close()
	}
	return c.Conn.Write(b)
}

// tapped records what passes, both ways.
type tapped struct {
	net.Conn
	seen *bytes.Buffer
}

func (c tapped) Read(b []byte) (int, error)  { return io.TeeReader(c.Conn, c.seen).Read(b) }
func (c tapped) Write(b []byte) (int, error) { return io.MultiWriter(c.seen, c.Conn).Write(b) }

func TestNeitherHelloTravelsInTheClear(t *testing.T) {
	l, _ := serving(t, agree)
	var seen bytes.Buffer
	_, err := call(tapped{visit(t, l, nil), &seen}, secret, hello("dialler"), agree)
	require.NoError(t, err)
	assert.Contains(t, seen.String(), magic)
	for _, word := range []string{"dialler", "listener", "contact", secret} {
		assert.NotContains(t, seen.String(), word)
	}
}

func TestDiallerLearnsThatTheListenerGaveUpAfterItsVerdict(t *testing.T) {
	l, err := Listen("127.0.0.1:0", secret)
	require.NoError(t, err)
	defer l.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	outcome := make(chan error, 1)
	go func() {
		_, err := l.Accept(ctx, hello(""), func(string, Hello) error { return nil })
		outcome <- err
	}()
	_, err = Dial(t.Context(), l.Addr(), secret, hello(""), func(Hello) error {
		cancel()
		assert.ErrorIs(t, <-outcome, context.Canceled)
		return nil
	})
	assert.ErrorContains(t, err, "closed before it had accepted")
}

func TestWaitsEndWithTheContextOrTheListener(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	l, _ := serving(t, func(Hello) error { cancel(); <-t.Context().Done(); return nil })
	_, err := Dial(ctx, l.Addr(), secret, hello(""), agree)
	assert.ErrorIs(t, err, context.Canceled)
	_, err = l.Accept(ctx, hello(""), nil)
	assert.ErrorIs(t, err, context.Canceled)

	waiting := visit(t, l, nil)
	require.NoError(t, readPreamble(waiting))
	require.NoError(t, l.Close())
	_, err = waiting.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF)
	_, err = l.Accept(t.Context(), hello(""), nil)
	assert.ErrorIs(t, err, net.ErrClosed)
}

func visit(t *testing.T, l *Listener, say []byte) net.Conn {
	conn, err := net.Dial("tcp", l.Addr())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	_, err = conn.Write(say)
	require.NoError(t, err)
	return conn
}

func TestGarbageAndSilentCallersAreDroppedAndKeepNobodyOut(t *testing.T) {
	l, meetings := serving(t, agree)
	for _, garbage := range [][]byte{
		[]byte("GET / HTTP/1.0\r\n\r\n"),
		append(preamble(), record(kindHello, hello("in the clear").encode())...),
	} {
		_, _ = io.Copy(io.Discard, visit(t, l, garbage)) // ends when the listener hangs up
	}
	for range maxStrangers + 10 {
		visit(t, l, nil)
	}
	expectMeeting(t, l, meetings)
	l.mu.Lock()
	defer l.mu.Unlock()
	assert.Len(t, l.strangers, maxStrangers-1)
}

func TestWhatAnswersInsteadOfAListenerIsNamed(t *testing.T) {
	for says, want := range map[string]string{
		magic + "\x01":     "version 1, ours is 3",
		"SSH-2.0-Some\r\n": "not a Rankwire job",
		"":                 "closed before it had accepted",
	} {
		socket, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer socket.Close()
		go func() {
			if conn, err := socket.Accept(); err == nil {
				_, _ = io.WriteString(conn, says)
				conn.Close()
			}
		}()
		_, err = Dial(t.Context(), socket.Addr().String(), secret, hello(""), agree)
		assert.ErrorContains(t, err, want)
	}
}

// FuzzMeeting reads its input as each thing that can come over a connection.
func FuzzMeeting(f *testing.F) {
	f.Add(preamble())
	f.Add(hello("note").encode())
	f.Add(record(kindHello, hello("note").encode()))
	f.Add(bytes.Repeat([]byte{0xff}, 50))
	f.Fuzz(func(t *testing.T, b []byte) {
		if readPreamble(bytes.NewReader(b)) == nil {
			assert.True(t, bytes.HasPrefix(b, preamble()))
		}
		if k, body, err := read(bytes.NewReader(b), kindHello, kindConfirm); err == nil {
			assert.True(t, bytes.HasPrefix(b, record(k, body)))
		}
		if h, err := parseHello(b); err == nil {
			assert.Equal(t, b, h.encode())
		}
	})
}
