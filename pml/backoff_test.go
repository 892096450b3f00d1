package pml

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestASenderPollsForLongerTheMoreItsReceiversMayBeCopying(t *testing.T) {
	e := &Engine{cfg: Config{Spin: time.Millisecond}}
	e.progress.e = e
	for unseen, want := range map[int]time.Duration{0: 1, 64 << 10: 1, 4 << 20: 9, 1 << 40: maxSpins} {
		e.rendezvous.unseen = unseen
		assert.Equal(t, want*time.Millisecond, e.progress.patience(new(waiter)))
	}
	e.progress.oversubscribed = true
	assert.Equal(t, time.Millisecond, e.progress.patience(new(waiter)))
}
