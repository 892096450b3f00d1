//go:build pmix

package pmix

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"unsafe"

	"github.com/rankwire/rankwire/internal/boot"
)

type client struct {
	*library
	self  proc
	size  int
	hosts []int
}

// Connect joins the job through the library at a path, or else through the one that it finds.
func Connect(path string) (boot.Launcher, error) {
	l, err := load(path)
	if err != nil {
		return nil, err
	}
	c := &client{library: l}
	if err := l.check("PMIx_Init", l.init(&c.self, nil, 0)); err != nil {
		return nil, fmt.Errorf("%w: if the launcher has another libpmix, set RANKWIRE_PMIX_LIBRARY to its path", err)
	}
	if c.size, err = c.number(wildcard, "pmix.job.size"); err != nil {
		return nil, errors.Join(err, c.Finalize())
	}
	for rank := range uint32(c.size) {
		host, err := c.number(rank, "pmix.nodeid")
		if err != nil {
			c.hosts = nil // the ranks will ask each other
			break
		}
		c.hosts = append(c.hosts, host)
	}
	return c, nil
}

// How far a lookup goes. The job's facts come with Init, and the ranks' values with a fence.
const inThisProcess, onThisHost = "pmix.optional", "pmix.immediate"

// lookup returns C's memory, for the caller to free. Without a scope, a missing key is waited for.
func (c *client) lookup(rank uint32, key, scope string, kind uint16) (*value, error) {
	var v *value
	if err := c.check("PMIx_Get of "+key, c.get(&proc{c.self.namespace, rank}, key, flag(scope), 1, &v)); err != nil {
		return nil, err
	}
	if v.kind != kind {
		return nil, fmt.Errorf("PMIx_Get of %s: its value has type %d, and not %d", key, v.kind, kind)
	}
	return v, nil
}

func (c *client) number(rank uint32, key string) (int, error) {
	v, err := c.lookup(rank, key, inThisProcess, kindUint32)
	if err != nil {
		return 0, err
	}
	defer c.free(unsafe.Pointer(v))
	return int(v.number), nil
}

func (c *client) Get(owner int, key string) ([]byte, error) {
	v, err := c.lookup(uint32(owner), key, onThisHost, kindBytes)
	if err != nil {
		return nil, err
	}
	b := (*bytesValue)(unsafe.Pointer(v))
	defer c.free(unsafe.Pointer(v))
	defer c.free(unsafe.Pointer(b.data))
	return bytes.Clone(unsafe.Slice(b.data, b.size)), nil
}

func (c *client) Put(key string, data []byte) error {
	v := &bytesValue{kind: kindBytes, data: unsafe.SliceData(data), size: len(data)}
	var pins runtime.Pinner
	defer pins.Unpin()
	pins.Pin(v.data)
	if err := c.check("PMIx_Put", c.put(scopeGlobal, key, v)); err != nil {
		return err
	}
	return c.check("PMIx_Commit", c.commit())
}

func (c *client) Barrier() error {
	return c.check("PMIx_Fence", c.fence(&proc{c.self.namespace, wildcard}, 1, flag("pmix.collect"), 1))
}

func (c *client) Abort(code int) {
	if code != 0 && code&0xff == 0 {
		code = 1 // an exit status has eight bits
	}
	c.abort(int32(code), fmt.Sprintf("rank %d aborted the job", c.self.rank), nil, 0)
}

func (c *client) Finalize() error { return c.check("PMIx_Finalize", c.finalize(nil, 0)) }

func (c *client) Rank() int                             { return int(c.self.rank) }
func (c *client) Size() int                             { return c.size }
func (c *client) Hosts() []int                          { return c.hosts }
func (*client) LauncherPID() int                        { return os.Getppid() }
func (*client) Prefetch([]string)                       {}
func (*client) OpenOOB(int) (io.ReadWriteCloser, error) { return nil, nil }
func (*client) KeepGoing() bool                         { return false }
