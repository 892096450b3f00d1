package coordinator

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/internal/psk"
)

const (
	handshakeTime = 15 * time.Second
	// lastWordTime bounds the wait for a frame that only says why a connection ends.
	lastWordTime = time.Second
	// maxPause is the longest between two calls to rank 0.
	maxPause = time.Second
)

// keepAlive has the kernel watch a connection, so that a rank which is only stopped is not lost.
func (cfg Config) keepAlive() net.KeepAliveConfig {
	return net.KeepAliveConfig{Enable: true, Idle: cfg.Silence / 4, Interval: cfg.Silence / 4, Count: 3}
}

func (cfg Config) control(_, _ string, raw syscall.RawConn) error {
	return raw.Control(func(fd uintptr) { limitRetransmission(fd, cfg.Silence) })
}

// listen takes all addresses, unless it is given one of this host's. A name may not resolve yet,
// may mean loopback only here, or may lead here through a service's address.
func listen(ctx context.Context, cfg Config) (net.Listener, error) {
	lc := net.ListenConfig{KeepAliveConfig: cfg.keepAlive(), Control: cfg.control}
	lc.SetMultipathTCP(false) // it would not take the limit on retransmission
	host, port, _ := net.SplitHostPort(cfg.Address)
	if _, err := netip.ParseAddr(host); err == nil || strings.EqualFold(host, "localhost") {
		if l, err := lc.Listen(ctx, "tcp", cfg.Address); !errors.Is(err, syscall.EADDRNOTAVAIL) {
			return l, err
		}
	}
	return lc.Listen(ctx, "tcp", ":"+port)
}

// call returns a connection once the job starts. It tries again unless it is refused.
func call(ctx context.Context, cfg Config, own hello) (net.Conn, error) {
	var cause error
	for start, said := time.Now(), cfg.Notice == 0; ; {
		conn, err := callOnce(ctx, cfg, own)
		if _, refused := errors.AsType[*refusal](err); err == nil || refused {
			return conn, err
		}
		if cause == nil || !expired(ctx) {
			cause = err
		}
		if !said && time.Since(start) > cfg.Notice {
			said = true
			cfg.Say(fmt.Sprintf("rank %d is still waiting for rank 0 at %s: %v", cfg.Rank, cfg.Address, cause))
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: rank 0 is missing: no answer at %s: %s", ctx.Err(), cfg.Address, cause.Error())
		case <-time.After(min(2*time.Millisecond+time.Since(start)/8, maxPause)):
		}
	}
}

// expired goes by the clock too, as a dialler does, which may be before ctx knows.
func expired(ctx context.Context) bool {
	deadline, set := ctx.Deadline()
	return ctx.Err() != nil || set && !time.Now().Before(deadline)
}

func callOnce(ctx context.Context, cfg Config, own hello) (_ net.Conn, err error) {
	dialer := net.Dialer{Timeout: handshakeTime, KeepAliveConfig: cfg.keepAlive(), Control: cfg.control}
	socket, err := dialer.DialContext(ctx, "tcp", cfg.Address)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			socket.Close()
		}
	}()
	_ = socket.SetDeadline(time.Now().Add(handshakeTime)) // it fails only when closed, as the handshake will
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	conn, err := psk.Client(socket, 0, []byte(cfg.Secret))
	switch stop(); {
	case errors.Is(err, psk.ErrSecret):
		return nil, invalid("the job at %s has another secret than rank %d", cfg.Address, cfg.Rank)
	case err != nil:
		return nil, err
	}
	_ = socket.SetDeadline(time.Time{})
	link := oob.NewConn(conn)
	link.Send(encode(kindHello, own))
	return conn, awaitStart(ctx, conn, link)
}

func awaitStart(ctx context.Context, conn net.Conn, link *oob.Conn) error {
	stop := context.AfterFunc(ctx, func() {
		_ = conn.SetDeadline(time.Now().Add(lastWordTime))
		link.Send(oob.Message{Kind: kindLeave})
	})
	m, err := link.Read()
	switch left := !stop(); {
	case err != nil:
		return err
	case m.Kind != kindStart && left:
		return fmt.Errorf("%w: %w", ctx.Err(), refusalIn(m))
	case m.Kind != kindStart:
		return refusalIn(m)
	case left:
		return fmt.Errorf("%w: %w", ctx.Err(), &refusal{Text: "the last rank came just too late"})
	}
	return nil
}
