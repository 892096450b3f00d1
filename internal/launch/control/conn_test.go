package control

import (
	"bufio"
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestFramesQueuedBeforeCloseArriveInOrder(t *testing.T) {
	sent := []Frame{{Stdout, 1 << 20, 0, []byte("a\n\x00\xff")}, {Exit, 3, 0x8b, []byte{}}}
	c := NewConn()
	for _, f := range sent {
		c.Send(f)
		c.Send(Frame{Kind: Ping})
	}
	c.Close()
	var stream bytes.Buffer
	c.Transmit(&stream)
	var got []Frame
	assert.Equal(t, io.EOF, c.Receive(bufio.NewReader(&stream), func(f Frame) { got = append(got, f) }))
	assert.Equal(t, sent, got)
}

func TestStrayTextIsNotTakenForAFrame(t *testing.T) {
	for _, text := range []string{"Last login: yesterday\n", "\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\r\n"} {
		_, err := readFrame(strings.NewReader(text))
		assert.Equal(t, errGarbled, err)
	}
}

func TestSilenceMeansLossUnlessExcused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := NewConn(), NewConn()
		r, w := io.Pipe()
		defer w.Close()
		go far.Transmit(w)
		go func() { _ = near.Receive(bufio.NewReader(r), nil) }()
		far.Excuse(true)
		go func() { assert.NoError(t, far.Watch()) }()

		start := time.Now()
		time.AfterFunc(time.Minute, func() {
			far.Close()
			near.Excuse(true)
		})
		time.AfterFunc(2*time.Minute+beat/2, func() { near.Excuse(false) })
		assert.EqualError(t, near.Watch(), "no answer for 8s")
		assert.Equal(t, 2*time.Minute+missedBeats*beat, time.Since(start))
	})
}

func TestSilenceMayBeAllowedForLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewConn()
		c.Allow(time.Hour)
		assert.EqualError(t, c.Watch(), "no answer for 1h0m0s")
	})
}
