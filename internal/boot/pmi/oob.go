package pmi

import (
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
)

// One request is added to PMI-1. It comes with a descriptor: the launcher's end of the
// rank's OOB channel. A rank makes it only of a server whose job name shows that it is ours.
// Its words are the same in every release, since it is how versions are compared.
const (
	oobCommand = "rankwire_tether"
	jobPrefix  = "rankwire_"
)

// OpenOOB gives the launcher one end of a new socket, and returns the other. It returns
// nil if the launcher takes none, or none of this version.
func (c *Client) OpenOOB(version int) (io.ReadWriteCloser, error) {
	socket, ok := c.conn.(*os.File)
	if !ok || !strings.HasPrefix(c.job, jobPrefix) {
		return nil, nil
	}
	own, theirs, err := Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	reply, err := c.exchange(oobCommand, "tether_result", func() error {
		return writeWith(socket, "cmd="+oobCommand+" version="+strconv.Itoa(version)+"\n", theirs)
	})
	if err != nil {
		own.Close()
		if errors.Is(err, errRefused) {
			err = nil
		}
		return nil, err
	}
	c.keepGoing = reply["keep_going"] == "true"
	return own, nil
}

// KeepGoing reports whether the launcher said, in answer to OpenOOB, that the job outlives its ranks.
func (c *Client) KeepGoing() bool { return c.keepGoing }

func (s *Server) serveOOB(rank int, request message) (reply string) {
	version, _ := strconv.Atoi(request["version"])
	if s.OnOOB == nil || !s.OnOOB(rank, version) {
		return "tether_result rc=1 msg=not_taken"
	}
	return "tether_result rc=0 keep_going=" + strconv.FormatBool(s.KeepGoing)
}

// Socket is the server's end of a Pair. It keeps the descriptor that comes with a request.
type Socket struct {
	*os.File
	passed *os.File
}

// TakeOOB returns the descriptor that was read last, once, or else nil.
func (s *Socket) TakeOOB() (passed *os.File) {
	passed, s.passed = s.passed, nil
	return passed
}
