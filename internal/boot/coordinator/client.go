package coordinator

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/internal/boot/pmi"
	"github.com/rankwire/rankwire/pml"
)

// Config describes one rank. The caller has checked it.
type Config struct {
	Address, Secret string
	Rank, Size      int
	// Silence is how long a host may fail to answer before its ranks are lost.
	Silence time.Duration
	// Notice is how long the rank waits for the others before it says so, or 0.
	Notice time.Duration
	Say    func(text string)
	// Exit ends this rank, when any has aborted.
	Exit func(code int)
	// NewMonitor is called on rank 0. The monitor calls fail to end the job.
	NewMonitor func(fail func(reason string)) (Monitor, error)
}

// Client is a rank's connection to rank 0, and a boot.Launcher.
type Client struct {
	*pmi.Client
	cfg  Config
	conn net.Conn
	link *oob.Conn
	roll *roll // nil except on rank 0

	observer  net.Conn      // the rank's end of its OOB channel
	forwarded chan struct{} // closed when all from there has been sent on
	received  chan struct{} // closed when conn has ended
	cause     error         // of that end
}

// Join waits for all ranks, and then runs start, which is to bring this one up. If that fails, or
// ctx ends first, it fails on all ranks.
func Join(ctx context.Context, cfg Config, start func(*Client) error) (err error) {
	c := &Client{cfg: cfg, forwarded: make(chan struct{}), received: make(chan struct{})}
	if own := newHello(cfg); cfg.Rank == 0 {
		c.roll, c.conn, err = gather(ctx, cfg, own)
	} else {
		c.conn, err = call(ctx, cfg, own)
	}
	if err != nil {
		return err
	}
	requests := c.demultiplex()
	// Once start has succeeded the other ranks go on, whatever has become of ctx.
	stop := context.AfterFunc(ctx, func() { c.callOff(ctx.Err()) })
	if c.Client, err = pmi.NewClient(requests, cfg.Rank, cfg.Size); err == nil {
		err = start(c)
	}
	if calledOff := !stop(); err == nil {
		return nil
	} else if calledOff {
		err = fmt.Errorf("%w: all ranks came, but not all have started", ctx.Err())
	}
	select {
	case <-c.received:
		if ctx.Err() == nil {
			err = c.cause
		}
	default:
		c.callOff(err)
	}
	c.observer.Close()
	if c.roll != nil {
		c.roll.close()
	}
	return err
}

// callOff returns when rank 0 has told all ranks, or has had its time.
func (c *Client) callOff(why error) {
	_ = c.conn.SetDeadline(time.Now().Add(2 * lastWordTime))
	c.link.Send(encode(kindRefusal, refusal{Text: why.Error()}))
	<-c.received
}

// requests is the stream that the PMI client sees.
type requests struct {
	*io.PipeReader
	link *oob.Conn
}

func (r requests) Write(lines []byte) (int, error) {
	for line := range bytes.Lines(lines) {
		r.link.Send(oob.Message{Kind: kindPMI, Data: line})
	}
	return len(lines), nil
}

func (c *Client) demultiplex() requests {
	c.link = oob.NewConn(c.conn)
	replies, toPMI := io.Pipe()
	var served net.Conn
	c.observer, served = net.Pipe()
	observer := oob.NewConn(served)
	go func() {
		defer close(c.forwarded)
		observer.Receive(c.link.Send)
	}()
	go func() {
		c.cause = c.receive(toPMI, observer)
		c.conn.Close()
		if c.cfg.Rank != 0 {
			observer.Post(oob.Encode(oob.Lost, oob.Loss{Ranks: []int{0}, Reason: "died, or its connection as the coordinator broke"}))
		}
		close(c.received)
		toPMI.CloseWithError(c.cause)
	}()
	return requests{replies, c.link}
}

// receive returns why the connection has ended.
func (c *Client) receive(toPMI io.Writer, observer *oob.Conn) error {
	for {
		m, err := c.link.Read()
		if err != nil {
			return fmt.Errorf("%w: rank 0, which is the coordinator: %s", pml.ErrPeerLost, err.Error())
		}
		switch m.Kind {
		case kindPMI:
			_, _ = toPMI.Write(m.Data) // it fails only once nobody asks any more
		case kindRefusal:
			return refusalIn(m)
		case kindAbort:
			a, err := decode[abort](m)
			if err != nil {
				return err
			}
			c.cfg.Say(a.Text)
			c.cfg.Exit(a.Code)
			return errors.New(a.Text)
		default:
			observer.Post(m)
		}
	}
}

// OpenOOB needs no version, since the hello had it.
func (c *Client) OpenOOB(int) (io.ReadWriteCloser, error) { return c.observer, nil }

// Finalize waits on rank 0 until no other rank needs it.
func (c *Client) Finalize() error {
	c.observer.Close()
	<-c.forwarded
	err := c.Client.Finalize()
	c.conn.Close()
	if c.roll != nil {
		c.roll.job.connected.Wait()
		c.roll.close()
		err = errors.Join(err, c.roll.job.monitor.Close())
	}
	return err
}
