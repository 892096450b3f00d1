package core

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/btl/cci/internal/link"
)

// noSockets is a network on which nothing happens.
type noSockets struct{ link.Network }

func (noSockets) Poll() bool { return false }

// unacknowledged is a link that never delivers, and counts how often it is asked.
type unacknowledged struct {
	deadEnd
	visits *int
}

func (l unacknowledged) Undelivered() int { *l.visits++; return 1 }

// idleEndpoint has n open connections, whose next keepalive is hours away.
func idleEndpoint(n int, l link.Link) (e *Endpoint, conns []*Conn) {
	e, _ = Open(Config{
		Config:  btl.Config{Secret: func(uint64) []byte { return []byte("secret") }, Wake: func() {}},
		MaxSend: 600, Keepalive: 24 * time.Hour,
		Network: func(*link.Clock) (link.Network, error) { return noSockets{}, nil },
	})
	for range n {
		c := e.newConn(l, awaitAnswer, time.Hour)
		c.handler = new(events)
		c.establish(e.terms(nil))
		conns = append(conns, c)
	}
	return e, conns
}

func TestTimerVisitsOnlyItsOwnConnection(t *testing.T) {
	visits := 0
	e, conns := idleEndpoint(10_000, unacknowledged{visits: &visits})
	for _, c := range conns {
		c.state = closing // in which every tick asks the link
	}
	for _, c := range conns[:100] {
		c.closedAt = -time.Hour // which puts its next tick far off
		c.timer.Schedule(0)
		e.Poll()
	}
	assert.Equal(t, 100, visits)
}

func BenchmarkOneTimerAmongConnections(b *testing.B) {
	for _, n := range []int{1, 100, 10_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			e, conns := idleEndpoint(n, deadEnd{})
			for i := 0; b.Loop(); i++ {
				conns[i%n].timer.Schedule(0)
				e.Poll()
			}
		})
	}
}
