//go:build linux

package agent

import (
	"os"

	"github.com/rankwire/rankwire/internal/control"
	"github.com/rankwire/rankwire/internal/tether"
)

// link is the agent's end of a tether.
type link struct {
	*tether.Conn
	file  *os.File
	ended chan struct{} // closed once rankrun has been sent all that came
}

// attach relays a new tether, on which nothing comes until rankrun has taken it.
func (a *agent) attach(r *rank, file *os.File) {
	r.awaitTether()
	l := &link{tether.NewConn(file), file, make(chan struct{})}
	r.tether.Store(l)
	go func() {
		defer close(l.ended)
		l.Receive(func(m tether.Message) {
			if m.Kind == tether.Trace {
				a.awaitCredit()
			}
			a.conn.Send(control.Frame{Kind: control.Tether, Rank: r.id, Value: int(m.Kind), Data: m.Data})
		})
		a.conn.Send(control.Frame{Kind: control.Untethered, Rank: r.id})
	}()
}

func (r *rank) tell(m tether.Message) {
	if l := r.tether.Load(); l != nil {
		l.Post(m)
	}
}

// awaitTether passes on the last words of a program that has ended.
func (r *rank) awaitTether() {
	if l := r.tether.Load(); l != nil {
		stopReading(l.file)
		<-l.ended
	}
}
