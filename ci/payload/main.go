// Command payload sends a known text between ranks in each way that data travels, for a packet capture to look for.
//
//	payload [listen|dial ADDRESS]
package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/rankwire/rankwire/mpi"
)

const secret = "a secret of two test jobs"

func main() {
	mpi.Main(func(c *mpi.Comm) (err error) {
		if len(os.Args) == 3 {
			if c, err = join(c, os.Args[1], os.Args[2]); err != nil {
				return err
			}
		}
		for _, size := range []int{1, 1 << 16} { // an eager message, and a rendezvous
			want := bytes.Repeat(fmt.Appendf(nil, "known payload %d;", size), size)
			got := make([]byte, len(want))
			if c.Rank() == 0 {
				copy(got, want)
			}
			if err := mpi.Bcast(c, got, 0); err != nil {
				return err
			}
			if !bytes.Equal(got, want) {
				return errors.New("the payload has changed")
			}
		}
		return c.Barrier()
	})
}

func join(c *mpi.Comm, role, address string) (*mpi.Comm, error) {
	if role == "dial" {
		return mpi.Dial(c, address, secret, "known note", 0)
	}
	var l *mpi.Listener
	if c.Rank() == 0 {
		var err error
		if l, err = mpi.Listen(address, secret); err != nil {
			return nil, err
		}
		defer l.Close()
		fmt.Println(l.Addr())
	}
	return mpi.Accept(c, l, nil, 0)
}
