package pmi

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// pieceSize leaves room in a line for the longest job name and key.
	pieceSize = maxLine - maxName - maxKey - 64
	// maxUserKey leaves room in a key for the number of a piece.
	maxUserKey = maxKey - 10
)

// Client is a rank's connection to its launcher. Any goroutine may call it, but one
// request is on the wire at a time: a Get waits while a Barrier does.
type Client struct {
	conn       io.ReadWriteCloser
	rank, size int
	job        string
	hosts      []int
	launcher   int
	keepGoing  bool

	mu         sync.Mutex // held from a request to its reply
	replies    *bufio.Scanner
	prefetched map[string]string
}

// NewClient does the handshake on conn, which it owns from then on.
func NewClient(conn io.ReadWriteCloser, rank, size int) (*Client, error) {
	c := &Client{conn: conn, rank: rank, size: size, replies: bufio.NewScanner(conn), prefetched: map[string]string{}}
	c.replies.Buffer(nil, maxReply)
	if err := c.handshake(); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return c, nil
}

func (c *Client) handshake() error {
	if _, err := c.call("init", " pmi_version=1 pmi_subversion=1", "response_to_init"); err != nil {
		return err
	}
	reply, err := c.call("get_my_kvsname", "", "my_kvsname")
	if err != nil {
		return err
	}
	c.job = reply["kvsname"]
	mapping, err := c.get(mappingKey)
	if errors.Is(err, errRefused) && strings.HasPrefix(c.job, jobPrefix) {
		mapping, err = c.get(longMappingKey)
	}
	if errors.Is(err, errRefused) {
		return nil
	}
	c.hosts = parseMapping(mapping, c.size)
	return err
}

// Rank returns this process's rank.
func (c *Client) Rank() int { return c.rank }

// Size returns the number of ranks.
func (c *Client) Size() int { return c.size }

// Program returns which of the job's programs this rank runs, from 0.
func (c *Client) Program() (int, error) {
	reply, err := c.call("get_appnum", "", "appnum")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(reply["appnum"])
}

// Hosts returns a host number for each rank, or nil if the launcher does not say.
func (c *Client) Hosts() []int { return c.hosts }

// LauncherPID returns the local process that made the socket, or 0 if it is unknown.
func (c *Client) LauncherPID() int { return c.launcher }

// Put publishes value, which others can Get after the next Barrier. A key is shared
// by the whole job, is written once, and has up to 54 letters, digits and "-_./".
func (c *Client) Put(key string, value []byte) error {
	if err := checkKey(key); err != nil {
		return err
	}
	for i, piece := range split(value) {
		if _, err := c.call("put", " kvsname="+c.job+" key="+pieceKey(key, i)+" value="+piece, "put_result"); err != nil {
			return fmt.Errorf("key %s: %w", key, err)
		}
	}
	return nil
}

// split encodes a value in pieces that each fit a line. The length in front tells assemble how many to fetch.
func split(value []byte) (pieces []string) {
	text := base64.RawURLEncoding.EncodeToString(value)
	for text = strconv.Itoa(len(text)) + ":" + text; text != ""; {
		n := min(len(text), pieceSize)
		pieces, text = append(pieces, text[:n]), text[n:]
	}
	return pieces
}

// Get returns what some rank Put before the last Barrier.
func (c *Client) Get(_ int, key string) ([]byte, error) {
	if err := checkKey(key); err != nil {
		return nil, err
	}
	return assemble(key, c.get)
}

func assemble(key string, get func(key string) (string, error)) ([]byte, error) {
	first, err := get(key)
	if err != nil {
		return nil, err
	}
	digits, rest, _ := strings.Cut(first, ":")
	length, err := strconv.Atoi(digits)
	if err != nil {
		return nil, fmt.Errorf("key %s: %q was not written by a Rankwire rank", key, first)
	}
	text := []byte(rest)
	for i := 1; len(text) < length; i++ {
		piece, err := get(pieceKey(key, i))
		if err != nil {
			return nil, err
		}
		if piece == "" {
			break
		}
		text = append(text, piece...)
	}
	if len(text) != length {
		return nil, fmt.Errorf("key %s: its value has %d characters, and claims %d", key, len(text), length)
	}
	value, err := base64.RawURLEncoding.AppendDecode(nil, text)
	if err != nil {
		return nil, fmt.Errorf("key %s: %w", key, err)
	}
	return value, nil
}

// Barrier returns once every rank has called it.
func (c *Client) Barrier() error {
	_, err := c.call("barrier_in", "", "barrier_out")
	return err
}

// Abort asks the launcher to end the job with code. A Barrier in progress does not hold
// it up. It then waits a moment to be killed, so that no peer sees this rank die, and
// fails in turn, before the launcher knows the cause. If it returns, the caller exits.
func (c *Client) Abort(code int) {
	if _, err := fmt.Fprintf(c.conn, "cmd=abort exitcode=%d\n", code); err != nil {
		return // the launcher is gone, and so is the job
	}
	hungUp := make(chan struct{})
	go func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.replies.Scan()
		close(hungUp)
	}()
	select {
	case <-hungUp:
	case <-time.After(time.Second):
	}
}

// Finalize tells the launcher that this rank ended in good order, and disconnects.
func (c *Client) Finalize() error {
	_, err := c.call("finalize", "", "finalize_ack")
	return errors.Join(err, c.conn.Close())
}

func (c *Client) get(key string) (string, error) {
	if value, ok := c.takePrefetched(key); ok {
		return value, nil
	}
	reply, err := c.call("get", " kvsname="+c.job+" key="+key, "get_result")
	if err != nil {
		return "", fmt.Errorf("key %s: %w", key, err)
	}
	return reply["value"], nil
}

var errRefused = errors.New("the launcher refused")

func (c *Client) call(command, arguments, want string) (message, error) {
	return c.exchange(command, want, func() error {
		_, err := io.WriteString(c.conn, "cmd="+command+arguments+"\n")
		return err
	})
}

func (c *Client) exchange(command, want string, write func() error) (message, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := write(); err != nil {
		return nil, fmt.Errorf("PMI %s: lost the launcher: %w", command, err)
	}
	return c.readReply(command, want)
}

func (c *Client) readReply(command, want string) (message, error) {
	if !c.replies.Scan() {
		return nil, fmt.Errorf("PMI %s: lost the launcher: %w", command, cmp.Or(c.replies.Err(), io.ErrUnexpectedEOF))
	}
	reply := parse(c.replies.Text())
	switch {
	case reply["cmd"] != want:
		return nil, fmt.Errorf("PMI %s: unexpected reply %q", command, c.replies.Text())
	case reply.failed():
		return nil, fmt.Errorf("PMI %s: %w: %s", command, errRefused, cmp.Or(reply["msg"], "rc="+reply["rc"]))
	}
	return reply, nil
}

func checkKey(key string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./"
	if key == "" || len(key) > maxUserKey || strings.Trim(key, allowed) != "" {
		return fmt.Errorf(`PMI key %q: want 1 to %d letters, digits and "-_./"`, key, maxUserKey)
	}
	return nil
}

// pieceKey uses a character that checkKey refuses, so it never gives another value's key.
func pieceKey(key string, i int) string {
	if i == 0 {
		return key
	}
	return key + "+" + strconv.Itoa(i)
}
