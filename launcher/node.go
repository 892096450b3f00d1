//go:build unix

package launcher

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/link"
	"github.com/rankwire/rankwire/internal/launch/proctree"
)

// node is an agent or a relay, in the tree of who starts whom. The tree does not change once
// ranks run, and from then on any goroutine may call send.
type node struct {
	id    int
	name  string        // of its host
	port  int           // for ssh; 0 for the default
	route control.Route // from its parent
	agent *host         // nil for a relay

	parent   *node      // the relay that starts it, or nil if rankrun does
	link     *link.Link // nil unless rankrun has started it
	children []*node    // of a relay: first the agent of its own host

	shipped   map[int]bool // by program
	unreached error        // why a relay could not start it

	connected  bool // its process has yet to be reaped
	greeted    bool
	suspending bool
}

func (r *run) addNode(name string, route control.Route) *node {
	n := &node{id: len(r.nodes), name: name, route: route, shipped: map[int]bool{}}
	r.nodes = append(r.nodes, n)
	return n
}

func (n *node) hangFrom(parent *node) {
	if n.parent = parent; parent != nil {
		parent.children = append(parent.children, n)
	}
}

func (n *node) send(f control.Frame) {
	if n.parent != nil {
		n.parent.send(control.Wrap(n.id, f))
	} else if n.link != nil {
		n.link.Send(f)
	}
}

// tell is send for a node that may be gone.
func (n *node) tell(f control.Frame) {
	if n.connected {
		n.send(f)
	}
}

// disconnect gives up on a node.
func (n *node) disconnect() {
	switch {
	case !n.connected:
	case n.parent != nil:
		n.parent.send(control.Frame{Kind: control.Disconnect, Rank: n.id})
	case n.link != nil:
		n.link.Disconnect()
	}
}

// planLinks finds what the start of any node needs.
func (r *run) planLinks() (err error) {
	r.target = control.Target{Client: r.spec.LaunchAgent, Preload: r.spec.Preload, Silence: r.spec.Silence}
	if r.target.Client == nil {
		r.target.Client = r.spec.RemoteShell
	}
	r.target.Dir, _ = os.Getwd() // findPrograms reports the error
	if r.hasRemoteHosts() && !r.spec.Preload {
		if r.target.Path, err = os.Executable(); err != nil {
			return fmt.Errorf("cannot find rankrun's own file: %w", err)
		}
	}
	for _, n := range r.nodes {
		if n.parent == nil {
			r.links++
		}
		if n.route == control.ViaSrun {
			if _, err := r.gpus(); err != nil {
				return err
			}
		}
	}
	return proctree.CheckFileLimit(r.links, "hosts")
}

// connect starts a node, or has its relay do so.
func (r *run) connect(n *node) {
	t := r.target
	t.Host, t.Route, t.Role = n.name, n.route, control.Remote
	t.Options = r.options(n)
	switch n.agent {
	case nil:
		t.Role = control.Relay
	case r.local:
		t.Role = control.Local
	}
	if n.parent != nil {
		n.parent.send(control.Frame{Kind: control.Connect, Rank: n.id, Data: control.Encode(t)})
	} else if err := r.startLink(n, t); err != nil {
		r.lostNode(n, err)
		return
	}
	n.connected = true
	r.connected++
}

// options returns what the command that reaches n needs beyond its usual arguments.
func (r *run) options(n *node) []string {
	if n.route == control.ViaSrun {
		if gpus, _ := r.gpus(); gpus[n.name] > 0 { // planLinks has reported the error
			return append([]string{"--gpus=" + strconv.Itoa(gpus[n.name])}, r.spec.SrunOptions...)
		}
		return r.spec.SrunOptions
	}
	if n.port != 0 { // first, since that is the one which ssh takes
		return append([]string{"-p", strconv.Itoa(n.port)}, r.spec.SSHOptions...)
	}
	return r.spec.SSHOptions
}

func (r *run) startLink(n *node, t control.Target) (err error) {
	n.link, err = r.starter.Start(t, func(f control.Frame) { r.events.Put(func() { r.received(n, f) }) })
	if err == nil && n.route != control.Direct {
		r.after(link.Slow, func() {
			if n.connected && !n.greeted {
				r.say(strings.TrimSpace("still waiting for host " + n.name + "\n" + n.link.Said()))
			}
		})
	}
	return err
}

// received handles a frame from a node, or news of it.
func (r *run) received(n *node, f control.Frame) {
	switch {
	case !n.connected:
	case f.Kind == control.Greeted:
		r.greeted(n)
	case f.Kind == control.Lost && n.parent != nil && n.route != control.Direct && !n.greeted:
		n.unreached = fmt.Errorf("host %s cannot start ranks on host %s: %s", n.parent.name, n.name, f.Data)
	case f.Kind == control.Lost:
		r.lostNode(n, errors.New(string(f.Data)))
	case f.Kind == control.Reaped:
		r.reaped(n)
	case f.Kind == control.Suspended:
		r.suspended(n)
	case n.agent != nil:
		r.fromAgent(n.agent, f)
	default:
		r.fromRelay(n, f)
	}
}

func (r *run) fromRelay(n *node, f control.Frame) {
	switch f.Kind {
	case control.Forward:
		if inner, err := f.Unwrap(); err != nil {
			r.lostNode(n, err)
		} else if f.Rank >= len(r.nodes) || r.nodes[f.Rank].parent != n {
			r.lostNode(n, errors.New("its relay sent a frame from a host that it did not start"))
		} else {
			r.received(r.nodes[f.Rank], inner)
		}
	case control.Failed:
		r.loseChildren(n, errors.New(string(f.Data))) // the relay itself stays to clean up
	case control.Notice:
		r.say("host " + n.name + ": " + string(f.Data))
	case control.Done:
	default:
		r.lostNode(n, fmt.Errorf("its relay sent a frame of unknown kind %d", f.Kind))
	}
}

// greeted sends a node its work. Until now it could still have moved to another parent.
func (r *run) greeted(n *node) {
	first := !n.greeted
	if n.greeted = true; !first || r.phase != starting {
		return
	}
	if n.unreached != nil && !r.bypassed {
		r.bypassed = true
		r.say(fmt.Sprintf("warning: %v; such hosts are started from here", n.unreached))
	}
	for _, child := range n.children {
		r.connect(child)
	}
	if n.agent != nil && n.agent != r.local {
		r.sendPlan(n.agent)
	}
}

// lostNode gives up a node, and all that is reached through it.
func (r *run) lostNode(n *node, err error) {
	switch {
	case n.agent != nil:
		if !n.agent.done {
			r.lost(n.agent, err)
		}
		return
	case n.greeted:
		r.loseChildren(n, err)
	default:
		r.lost(n.children[0].agent, err)
	}
	n.disconnect()
}

func (r *run) loseChildren(relay *node, err error) {
	for _, child := range relay.children {
		if child.connected && child.route == control.Direct {
			r.lostNode(child, err)
		} else if child.connected {
			r.lostNode(child, fmt.Errorf("it was reached through host %s: %w", relay.name, err))
		}
	}
}

func (r *run) reaped(n *node) {
	n.connected = false
	r.connected--
	r.suspended(n)
	for _, child := range slices.Clone(n.children) {
		if child.connected {
			r.reaped(child)
		}
	}
	relay := n.parent
	if relay == nil {
		return
	}
	if !n.greeted && n.unreached != nil && r.phase == starting {
		r.bypass(n)
	}
	if !slices.ContainsFunc(relay.children, func(child *node) bool { return child.connected }) {
		relay.tell(control.Frame{Kind: control.Kill})
	}
}

// bypass starts a node from here, since its relay could not: keys, names and launch commands
// need not be the same on other hosts.
func (r *run) bypass(n *node) {
	n.parent.children = slices.DeleteFunc(n.parent.children, func(child *node) bool { return child == n })
	n.parent = nil
	r.links++
	if err := proctree.CheckFileLimit(r.links, "hosts"); err != nil {
		r.fail(1, fmt.Sprintf("%v; and from here, %v", n.unreached, err))
		return
	}
	r.connect(n)
}
