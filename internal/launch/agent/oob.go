//go:build unix

package agent

import (
	"os"

	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/internal/launch/control"
)

// link is the agent's end of an OOB channel.
type link struct {
	*oob.Conn
	file  *os.File
	ended chan struct{} // closed once rankrun has been sent all that came
}

// attach relays a new OOB channel, on which nothing comes until rankrun has taken it.
func (a *agent) attach(r *rank, file *os.File) {
	r.awaitOOB()
	l := &link{oob.NewConn(file), file, make(chan struct{})}
	r.channel.Store(l)
	go func() {
		defer close(l.ended)
		l.Receive(func(m oob.Message) {
			if m.Kind == oob.Trace {
				a.awaitCredit()
			}
			a.conn.Send(control.Frame{Kind: control.OOB, Rank: r.id, Value: int(m.Kind), Data: m.Data})
		})
		a.conn.Send(control.Frame{Kind: control.OOBClosed, Rank: r.id})
	}()
}

func (r *rank) tell(m oob.Message) {
	if l := r.channel.Load(); l != nil {
		l.Post(m)
	}
}

// awaitOOB passes on the last words of a program that has ended.
func (r *rank) awaitOOB() {
	if l := r.channel.Load(); l != nil {
		stopReading(l.file)
		<-l.ended
	}
}
