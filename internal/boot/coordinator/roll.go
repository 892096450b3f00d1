package coordinator

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/internal/psk"
)

// lingerTime is how long ranks that come after a refusal still hear of it.
const lingerTime = 3 * maxPause

// roll is rank 0's list of the ranks that have come. Until all have, one that leaves may come again.
type roll struct {
	Config
	own      hello
	listener net.Listener
	tls      *psk.Server
	open     context.Context
	stop     context.CancelFunc
	serving  sync.WaitGroup

	mu        sync.Mutex
	members   map[int]*member
	left      map[int]bool
	strangers int   // callers with another secret
	trouble   error // of the listener
	job       *job  // nil until all have come
	refused   *refusal
	told      int           // ranks that have had that refusal, this one included
	decided   chan struct{} // closed once there is a job or a refusal
	allTold   chan struct{}
}

// member is a rank's connection.
type member struct {
	hello
	conn net.Conn
	link *oob.Conn
}

// dismiss sends a last frame.
func (m *member) dismiss(last oob.Message) {
	_ = m.conn.SetDeadline(time.Now().Add(lastWordTime))
	m.link.Send(last)
}

// gather returns rank 0's own connection, once all ranks have come.
func gather(ctx context.Context, cfg Config, own hello) (*roll, net.Conn, error) {
	r := &roll{Config: cfg, own: own, members: map[int]*member{}, left: map[int]bool{}, decided: make(chan struct{}), allTold: make(chan struct{})}
	var err error
	if r.tls, err = psk.NewServer(func(uint64) []byte { return []byte(cfg.Secret) }); err != nil {
		return nil, nil, err
	}
	if r.listener, err = listen(ctx, cfg); err != nil {
		return nil, nil, explainListen(ctx, cfg, own, err)
	}
	r.open, r.stop = context.WithCancel(context.Background())
	ours, served := net.Pipe()
	first := &member{own, served, oob.NewConn(served)}
	r.admit(first)
	r.serving.Go(func() { r.serve(first) })
	r.serving.Go(r.accept)
	if err = r.await(ctx); err == nil {
		err = awaitStart(context.Background(), ours, oob.NewConn(ours))
	}
	if err != nil {
		ours.Close()
		r.close()
		return nil, nil, err
	}
	return r, ours, nil
}

// explainListen finds out whether another rank 0 has the port.
func explainListen(ctx context.Context, cfg Config, own hello, cause error) error {
	ctx, cancel := context.WithTimeout(ctx, 2*lastWordTime)
	defer cancel()
	_, err := callOnce(ctx, cfg, own)
	if r, ok := errors.AsType[*refusal](err); ok {
		return fmt.Errorf("%w (%w)", r, cause)
	}
	return fmt.Errorf("rank 0 cannot listen for the others: %w", cause)
}

func (r *roll) await(ctx context.Context) error {
	probing, cancel := context.WithCancel(ctx)
	defer cancel()
	if r.Size > 1 {
		go r.probe(probing)
	}
	if r.Notice > 0 {
		defer time.AfterFunc(r.Notice, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.Say("rank 0 is still waiting: " + r.missing())
		}).Stop()
	}
	select {
	case <-r.decided:
	case <-ctx.Done():
	}
	r.mu.Lock()
	if r.job != nil {
		r.mu.Unlock()
		return nil
	}
	if r.refused == nil {
		defer r.mu.Unlock()
		missing := r.missing()
		r.refuse(&refusal{Text: "rank 0 has stopped waiting: " + missing, TimedOut: errors.Is(ctx.Err(), context.DeadlineExceeded)})
		return fmt.Errorf("%w: %s", ctx.Err(), missing)
	}
	r.mu.Unlock()
	select {
	case <-r.allTold:
	case <-ctx.Done():
	case <-time.After(lingerTime):
	}
	return r.refused
}

// probe calls the address, which leads elsewhere if another host has a rank 0 too.
func (r *roll) probe(ctx context.Context) {
	cfg := r.Config
	cfg.Notice = 0
	_, err := call(ctx, cfg, r.own)
	if why, ok := errors.AsType[*refusal](err); ok && why.Invalid {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.refuse(why)
	}
}

func (r *roll) missing() string {
	var never, left []int
	for rank := range r.Size {
		if r.members[rank] == nil && r.left[rank] {
			left = append(left, rank)
		} else if r.members[rank] == nil {
			never = append(never, rank)
		}
	}
	var parts []string
	if never != nil {
		parts = append(parts, fmt.Sprintf("missing %s of %d, at %s", oob.Ranks(never), r.Size, r.Address))
	}
	if left != nil {
		parts = append(parts, oob.Ranks(left)+" came and left")
	}
	if r.strangers > 0 {
		parts = append(parts, fmt.Sprint("callers with another secret: ", r.strangers))
	}
	if r.trouble != nil {
		parts = append(parts, r.trouble.Error())
	}
	return strings.Join(parts, "; ")
}

// refuse calls the start off.
func (r *roll) refuse(why *refusal) {
	if r.job != nil || r.refused != nil {
		return
	}
	r.refused = why
	close(r.decided)
	for _, m := range r.members {
		if r.count(); m.Rank != 0 {
			m.dismiss(encode(kindRefusal, *why)) // it fits the socket's buffer
		}
	}
}

func (r *roll) count() {
	if r.told++; r.told == r.Size {
		close(r.allTold)
	}
}

func (r *roll) accept() {
	for r.open.Err() == nil {
		socket, err := r.listener.Accept()
		if err == nil {
			r.serving.Go(func() { r.greet(socket) })
			continue
		}
		r.mu.Lock()
		r.trouble = err
		r.mu.Unlock()
		select {
		case <-r.open.Done():
		case <-time.After(50 * time.Millisecond): // for a descriptor to be freed
		}
	}
}

func (r *roll) greet(socket net.Conn) {
	defer socket.Close()
	defer context.AfterFunc(r.open, func() { socket.Close() })()
	_ = socket.SetDeadline(time.Now().Add(handshakeTime)) // it fails only when closed, as the handshake will
	conn, _, err := r.tls.Accept(socket)
	if errors.Is(err, psk.ErrSecret) {
		r.mu.Lock()
		r.strangers++
		r.mu.Unlock()
	}
	if err != nil {
		return
	}
	m := &member{conn: conn, link: oob.NewConn(conn)}
	first, err := m.link.Read()
	if err == nil {
		m.hello, err = decode[hello](first)
	}
	if _ = socket.SetDeadline(time.Time{}); err == nil && first.Kind == kindHello && r.admit(m) {
		r.serve(m)
	}
}

// admit reports whether m is now a member.
func (r *roll) admit(m *member) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	why := r.objection(m.hello)
	switch {
	case m.Nonce == r.own.Nonce && r.members[0] != nil:
		m.dismiss(encode(kindRefusal, refusal{Text: "the call of rank 0 has reached itself"}))
	case r.job != nil && r.job.ending():
		// This is a rank of the next job, which will call again.
	case r.job != nil:
		m.dismiss(encode(kindRefusal, *why))
	case r.refused != nil || why != nil:
		r.refuse(why)
		m.dismiss(encode(kindRefusal, *r.refused))
		r.count()
	default:
		if r.members[m.Rank] = m; len(r.members) == r.Size {
			r.begin()
		}
		return true
	}
	return false
}

func (r *roll) objection(h hello) *refusal {
	switch other := r.members[h.Rank]; {
	case h.Version != version:
		return invalid("%v speaks coordinator protocol %d, and rank 0 speaks %d: build all ranks with one release of Rankwire", h, h.Version, version)
	case h.Size != r.Size || h.Rank < 0 || h.Rank >= r.Size:
		return invalid("the sizes differ: %v was given %d, and %v was given %d", h, h.Size, r.own, r.Size)
	case other != nil && r.job != nil:
		return invalid("the job has started with %s as rank %d, which %s claims too", other.Process, h.Rank, h.Process)
	case other != nil:
		return invalid("two processes claim rank %d: %s, and %s", h.Rank, other.Process, h.Process)
	}
	return nil
}

func (r *roll) begin() {
	j, err := newJob(r.Config, r.members)
	if err != nil {
		r.refuse(&refusal{Text: "rank 0 could not start: " + err.Error()})
		return
	}
	r.job = j
	close(r.decided)
}

// serve reads a member's frames until its connection ends.
func (r *roll) serve(m *member) {
	var j *job
	m.link.Receive(func(message oob.Message) {
		if j == nil {
			j = r.jobOf(m)
		}
		if j != nil {
			j.handle(m, message)
		}
	})
	if j = r.jobOf(m); j != nil {
		j.hungUp(m)
	}
}

// jobOf takes any word from a member that comes before the start for its leave.
func (r *roll) jobOf(m *member) *job {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.members[m.Rank] != m {
		return nil
	}
	if r.job == nil && r.refused == nil {
		m.dismiss(encode(kindRefusal, refusal{Text: r.missing()}))
		delete(r.members, m.Rank)
		r.left[m.Rank] = true
	}
	return r.job
}

func (r *roll) close() {
	r.stop()
	r.listener.Close()
	r.serving.Wait()
}
