package shm

import (
	"crypto/hmac"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/rankwire/rankwire/internal/mem/bulk"
	"golang.org/x/sys/unix"
)

// Connections are made by goroutines, which post the outcome for Poll. A peer is in
// m.dialling, m.linked, both (its own dial got here first) or neither.

const maxRetryPause = 50 * time.Millisecond

var (
	errCrossed = errors.New("both sides dialled")
	errGone    = errors.New("shm: the peer has exited or closed the connection")
)

func (m *module) Dial(peer btl.Name, encoded []byte) error {
	to, err := decode[address](encoded)
	if err != nil {
		return fmt.Errorf("%w: %w", btl.ErrUnreachable, err)
	}
	if to.Host != m.address.Host || to.Instance == m.address.Instance {
		return fmt.Errorf("%w: shm reaches only other ranks on this host", btl.ErrUnreachable)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed() {
		return btl.ErrClosed
	}
	if m.linked[peer] == nil && !m.dialling[peer] {
		m.dialling[peer] = true
		m.workers.Go(func() { m.dial(peer, to) })
	}
	return nil
}

// dial tries until the peer is linked, by either side, or cannot be.
func (m *module) dial(peer btl.Name, to address) {
	for pause := time.Millisecond; ; pause = min(2*pause, maxRetryPause) {
		err := m.dialOnce(peer, to)
		if !errors.Is(err, errCrossed) && !errors.Is(err, unix.EAGAIN) {
			m.mu.Lock()
			defer m.mu.Unlock()
			if err != nil && m.dialling[peer] {
				delete(m.dialling, peer)
				m.post(event{peer: peer, err: fmt.Errorf("%w: shm: %w", btl.ErrUnreachable, err)})
			}
			return
		}
		select {
		case <-m.closing:
			return
		case <-time.After(pause):
		}
		m.mu.Lock()
		wanted := m.dialling[peer]
		m.mu.Unlock()
		if !wanted {
			return
		}
	}
}

func (m *module) dialOnce(peer btl.Name, to address) error {
	socket, err := dialSocket(to.socket())
	if err != nil {
		return err
	}
	h, err := m.newHandshake(socket)
	defer h.finish()
	if err != nil {
		return err
	}
	segment, err := newSegment(m.geometry.segmentBytes())
	if err != nil {
		return err
	}
	defer closeFDs(segment)
	if err := h.send(peer, to.Instance, welcome, m.mailboxFD, m.doorbellFD, segment); err != nil {
		return err
	}
	if err := h.receive(2); err != nil {
		return err
	}
	ep, err := h.endpoint(segment, m.geometry, 0)
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	h.link(ep)
	return nil
}

func (m *module) acceptAll() {
	for {
		socket, err := m.listener.accept()
		if err != nil {
			// Closed, or most likely out of descriptors. Closing fails the diallers, who would otherwise wait for ever.
			m.listener.Close()
			return
		}
		m.workers.Go(func() { m.accept(socket) })
	}
}

// accept has nobody to tell of a failure but the dialler, who reports it.
func (m *module) accept(socket *socket) {
	h, err := m.newHandshake(socket)
	defer h.finish()
	if err != nil {
		return
	}
	var ep *endpoint
	if err = h.receive(3); err == nil {
		ep, err = h.endpoint(h.fds[2], h.theirs.Geometry, 1)
	}
	peer, instance := h.theirs.From, h.theirs.Instance
	if err != nil {
		_ = h.send(peer, instance, refused)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	old := m.linked[peer]
	switch {
	case old != nil && old.instance == instance || m.dialling[peer] && m.cfg.Self.Less(peer):
		_ = h.send(peer, instance, crossed)
		ep.release()
	case h.send(peer, instance, welcome, m.mailboxFD, m.doorbellFD) == nil:
		h.link(ep)
	default:
		ep.release()
	}
}

// unlink reports the end of a connection, once. The caller holds m.mu.
func (m *module) unlink(ep *endpoint, why error) {
	if m.linked[ep.peer] == ep {
		delete(m.linked, ep.peer)
		delete(m.sockets, ep.socket)
		ep.socket.Close()
		m.post(event{ep.peer, ep, why})
	}
}

// handshake is one socket on its way to being an endpoint.
type handshake struct {
	m      *module
	socket *socket
	pid    int
	bit    uint32
	theirs greeting
	fds    []int // received: mailbox, doorbell, segment
	linked bool
}

// newHandshake returns a handshake that needs finishing, even with an error.
func (m *module) newHandshake(socket *socket) (*handshake, error) {
	m.mu.Lock()
	h := &handshake{m: m, socket: socket, bit: m.nextBit % newsGroups}
	m.nextBit++
	m.sockets[socket] = true
	closed := m.closed()
	m.mu.Unlock()
	if closed {
		return h, btl.ErrClosed
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return h, err
	}
	var owner *unix.Ucred
	var ownerErr error
	err = raw.Control(func(fd uintptr) { owner, ownerErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err = errors.Join(err, ownerErr); err != nil {
		return h, err
	}
	if int(owner.Uid) != os.Geteuid() {
		return h, fmt.Errorf("the peer runs as user %d, and this rank as %d", owner.Uid, os.Geteuid())
	}
	h.pid = int(owner.Pid)
	return h, nil
}

func (h *handshake) finish() {
	closeFDs(h.fds...)
	if !h.linked {
		h.socket.Close()
		h.m.mu.Lock()
		defer h.m.mu.Unlock()
		delete(h.m.sockets, h.socket)
	}
}

func (h *handshake) send(peer btl.Name, instance [16]byte, v verdict, fds ...int) error {
	m := h.m
	g := greeting{Version: version, Verdict: v}
	var rights []byte
	if v == welcome {
		g.From, g.To, g.Instance, g.InstanceAt = m.cfg.Self, peer, m.address.Instance, bulk.Address(m.address.Instance[:])
		g.Geometry, g.EagerLimit, g.Bit = m.geometry, uint32(m.opt.EagerLimit), h.bit
		g.Proof = g.proof(m.cfg.Secret(peer.Job), instance)
		rights = unix.UnixRights(fds...)
	}
	return h.socket.send(encode(g), rights)
}

func (h *handshake) receive(wantFDs int) error {
	body, rights := make([]byte, 256), make([]byte, unix.CmsgSpace(4*wantFDs))
	n, rightsLen, err := h.socket.receive(body, rights)
	if err != nil {
		return err
	}
	messages, _ := unix.ParseSocketControlMessage(rights[:rightsLen]) // a fault shows in the count below
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i])
		h.fds = append(h.fds, fds...)
	}
	if h.theirs, err = decode[greeting](body[:n]); err != nil {
		return err
	}
	g, m := h.theirs, h.m
	secret := m.cfg.Secret(g.From.Job)
	proof := g.proof(secret, m.address.Instance)
	switch {
	case g.Verdict == crossed:
		return errCrossed
	case g.Verdict != welcome:
		return errors.New("the peer refused: it has another secret, or is out of descriptors or memory")
	case secret == nil || !hmac.Equal(proof[:], g.Proof[:]) || g.To != m.cfg.Self:
		return errors.New("the peer does not have the job's secret")
	case len(h.fds) != wantFDs:
		return fmt.Errorf("got %d of %d descriptors: raise the limit on open files (ulimit -n)", len(h.fds), wantFDs)
	case !g.Geometry.valid():
		return errors.New("the peer's rings have an impossible size")
	}
	return nil
}

// endpoint maps the peer. The dialler is side 0.
func (h *handshake) endpoint(segmentFD int, g geometry, side int) (*endpoint, error) {
	segment, err := mapSegment(segmentFD, g.segmentBytes())
	if err != nil {
		return nil, err
	}
	page, err := mapSegment(h.fds[0], controlBytes)
	if err != nil {
		unmap(segment)
		return nil, err
	}
	m, theirs := h.m, h.theirs
	ep := &endpoint{
		m: m, peer: theirs.From, instance: theirs.Instance, pid: h.pid, socket: h.socket, bit: h.bit,
		peerMailbox: mailboxAt(page), peerBit: 1 << (theirs.Bit % newsGroups), peerDoorbell: h.fds[1],
		mappings: [2][]byte{segment, page}, views: map[lasting][]byte{},
		limits: btl.Limits{
			MaxPayload: g.maxPayload(), EagerLimit: min(m.opt.EagerLimit, int(theirs.EagerLimit)), MaxEager: m.maxEager,
			CPUCopy: true, Fragment: bulk.L1 / 2, Latency: 300 * time.Nanosecond, Bandwidth: 10 << 30,
		},
	}
	h.fds[1] = -1 // now the endpoint's
	ep.out, ep.in = ringsAt(segment, g, side)
	if !m.opt.NoRDMA && canReach(h.pid, theirs.InstanceAt, theirs.Instance) {
		ep.limits.MaxRDMA = maxRDMA
	}
	return ep, nil
}

// link makes ep the peer's connection, in place of any that a rank of the same
// name left behind. The caller holds m.mu.
func (h *handshake) link(ep *endpoint) {
	m := h.m
	if old := m.linked[ep.peer]; old != nil {
		m.unlink(old, errGone)
	}
	h.linked = true
	m.linked[ep.peer] = ep
	delete(m.dialling, ep.peer)
	m.post(event{peer: ep.peer, ep: ep})
	m.workers.Go(func() {
		_, _ = ep.socket.Read(make([]byte, 1)) // nothing more is ever sent: this ends with the peer
		m.mu.Lock()
		defer m.mu.Unlock()
		m.unlink(ep, errGone)
	})
}
