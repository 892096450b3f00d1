package console

import (
	"bytes"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// screen is a console on a simulated clock, with both streams in one file.
type screen struct {
	*Console
	mu   sync.Mutex
	text bytes.Buffer
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// onScreen runs a test in which only rank 0 may prompt.
func onScreen(t *testing.T, tag bool, test func(t *testing.T, s *screen)) {
	synctest.Test(t, func(t *testing.T) {
		s := &screen{}
		w := writerFunc(func(p []byte) (int, error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			return s.text.Write(p)
		})
		s.Console = New(Config{Writers: [2]io.Writer{w, w}, Shared: true, Tag: tag, Prompts: func(rank int, _ Stream) bool { return rank == 0 }})
		test(t, s)
		<-s.Close("")
	})
}

func (s *screen) print(rank int, text string) { s.Write(rank, Stdout, []byte(text), func() {}) }

func (s *screen) after(d time.Duration) string {
	<-time.After(d)
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func TestASlowLineStaysWhole(t *testing.T) {
	onScreen(t, false, func(t *testing.T, s *screen) {
		s.print(1, "first\nwork")
		s.print(2, "other\n")
		assert.Equal(t, "first\nother\n", s.after(time.Hour))
		s.print(1, "ing\n")
		assert.Equal(t, "first\nother\nworking\n", s.after(0))
	})
}

func TestLinesQueueBehindAPrompt(t *testing.T) {
	onScreen(t, true, func(t *testing.T, s *screen) {
		s.print(0, "name? ")
		assert.Equal(t, "[0] name? ", s.after(promptDelay))
		s.print(1, "a\nb\n")
		s.print(0, "...")
		assert.Equal(t, "[0] name? ...", s.after(patience/2))
		s.print(0, "ok\nbye\n")
		assert.Equal(t, "[0] name? ...ok\n[0] bye\n[1] a\n[1] b\n", s.after(0))
	})
}

func TestAnUnansweredPromptDoesNotSilenceOthers(t *testing.T) {
	onScreen(t, false, func(t *testing.T, s *screen) {
		s.print(0, "name? ")
		s.after(promptDelay)
		s.print(1, "news\n")
		assert.Equal(t, "name? \nnews\n", s.after(patience))
	})
}

func TestANewlineIsAddedOnlyBetweenWriters(t *testing.T) {
	onScreen(t, false, func(t *testing.T, s *screen) {
		s.print(1, "one")
		s.End(1, Stdout)
		assert.Equal(t, "one", s.after(0))
		s.print(2, "two")
		s.End(2, Stdout)
		s.Say("end")
		assert.Equal(t, "one\ntwo\nend\n", s.after(0))
	})
}

func TestAnEndlessLineIsNotHeldForEver(t *testing.T) {
	onScreen(t, false, func(t *testing.T, s *screen) {
		s.print(1, strings.Repeat("x", maxHeld))
		assert.Empty(t, s.after(0))
		s.print(1, "x")
		assert.Len(t, s.after(0), maxHeld+1)
	})
}
