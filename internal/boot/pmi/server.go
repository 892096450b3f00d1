package pmi

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"strconv"
	"sync"
)

// Unclosed is the Reason for a rank that exits with status 0 in the middle of the job.
const Unclosed = "exited without closing its world communicator (Close, or MPI_Finalize)"

// Failure is a reason to end the job.
type Failure struct {
	Rank    int
	Code    int    // the job's exit code; an abort may ask for 0
	Reason  string // follows the words "rank N"
	Aborted bool   // the rank asked for it
}

func (f *Failure) Error() string { return fmt.Sprintf("rank %d %s", f.Rank, f.Reason) }

// Server is the launcher's side of one job. Any goroutine may call it.
//
// For each rank, make a Pair, start the process with Environ, and call Serve. If the
// process exits with status 0, call Exited once Serve has returned.
type Server struct {
	// OnOOB, if set, runs under the server's lock when a rank offers an OOB channel, and
	// reports whether it is taken.
	OnOOB func(rank, version int) bool
	// KeepGoing is passed on to the ranks.
	KeepGoing bool
	// Names may be replaced by that of another job, before any rank is served.
	Names *Names

	job     string
	onSpawn func(rank int, id string, command Command)

	mu      sync.Mutex
	values  map[string]string
	members []member
	waiting int // members in the barrier
	lost    int
	exited  int // the first rank that exited, or -1
}

type member struct {
	program int
	joined  bool // between init and finalize
	done    bool // has finalized
	lost    bool
	barrier io.Writer // where barrier_out goes, while the rank waits for it
}

// NewServer returns a server for len(hosts) ranks, given the host number of each.
func NewServer(hosts []int) *Server {
	s := &Server{
		job: jobPrefix + rand.Text(), values: map[string]string{}, Names: &Names{ports: map[string]string{}},
		members: make([]member, len(hosts)), exited: -1,
	}
	// Without the first key, other clients work out for themselves who shares their host.
	if mapping := formatMapping(hosts); len(mapping) < maxLine-64 {
		s.values[mappingKey] = mapping
	} else {
		s.values[longMappingKey] = mapping
	}
	return s
}

// SetProgram records which of the job's programs a rank runs: MPI_APPNUM.
func (s *Server) SetProgram(rank, program int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.members[rank].program = program
}

// Serve answers a rank until conn ends, or until the job must.
func (s *Server) Serve(rank int, conn io.ReadWriter) *Failure {
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		if failure := s.Handle(rank, lines.Text(), conn); failure != nil {
			return failure
		}
	}
	return nil
}

// Handle answers one request. The reply goes to w in one Write, perhaps during a later
// call. Errors from w are ignored: the rank's exit tells more than they do.
func (s *Server) Handle(rank int, line string, w io.Writer) *Failure {
	s.mu.Lock()
	defer s.mu.Unlock()
	request, m := parse(line), &s.members[rank]
	if m.lost && request["cmd"] != "abort" {
		return nil // it asked before it died
	}
	var reply string
	switch request["cmd"] {
	case oobCommand:
		reply = s.serveOOB(rank, request)
	case spawnCommand:
		reply = s.serveSpawn(rank, request["id"])
	case "init":
		if request["pmi_version"] != "1" {
			return &Failure{Rank: rank, Code: 1, Reason: fmt.Sprintf("speaks PMI version %q, and only version 1 is served", request["pmi_version"])}
		}
		m.joined, m.done = true, false
		reply = "response_to_init rc=0 pmi_version=1 pmi_subversion=1"
	case "get_maxes":
		reply = fmt.Sprintf("maxes rc=0 kvsname_max=%d keylen_max=%d vallen_max=%d", maxName, maxKey, maxValue)
	case "get_appnum":
		reply = "appnum rc=0 appnum=" + strconv.Itoa(m.program)
	case "get_universe_size":
		reply = "universe_size rc=0 size=" + strconv.Itoa(len(s.members))
	case "get_my_kvsname":
		reply = "my_kvsname rc=0 kvsname=" + s.job
	case "put":
		// Overwriting lets a wrapper script run one MPI program after another.
		s.values[request["key"]] = request["value"]
		reply = "put_result rc=0"
	case "get":
		reply = "get_result rc=1 msg=key_not_found"
		if value, ok := s.values[request["key"]]; ok {
			reply = "get_result rc=0 value=" + value
		}
	case "publish_name", "unpublish_name", "lookup_name":
		reply = s.Names.serve(request)
	case "barrier_in":
		return s.enterBarrier(m, w)
	case "finalize":
		m.joined, m.done = false, true
		reply = "finalize_ack rc=0"
	case "abort":
		return aborted(rank, request["exitcode"])
	default:
		return &Failure{Rank: rank, Code: 1, Reason: fmt.Sprintf("sent a PMI request that is not served: %.80q", line)}
	}
	_, _ = io.WriteString(w, "cmd="+reply+"\n")
	return nil
}

func aborted(rank int, text string) *Failure {
	code, err := strconv.Atoi(text)
	if err != nil {
		code = 1
	}
	reason := fmt.Sprintf("aborted the job with code %d", code)
	// An exit status has eight bits, and 256 must not read as success.
	if code != 0 && code&0xff == 0 {
		code = 1
	}
	return &Failure{Rank: rank, Code: code & 0xff, Reason: reason, Aborted: true}
}

func (s *Server) enterBarrier(m *member, w io.Writer) *Failure {
	if m.barrier == nil {
		s.waiting++
	}
	m.barrier = w
	s.releaseBarrier()
	return s.stranded()
}

func (s *Server) releaseBarrier() {
	if s.waiting < len(s.members)-s.lost {
		return
	}
	s.waiting = 0
	for i := range s.members {
		if m := &s.members[i]; m.barrier != nil {
			_, _ = io.WriteString(m.barrier, "cmd=barrier_out rc=0\n")
			m.barrier = nil
		}
	}
}

// Lose takes a rank out of every barrier, from now on. It is the alternative to Exited.
func (s *Server) Lose(rank int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := &s.members[rank]
	if m.lost {
		return
	}
	if m.barrier != nil {
		s.waiting--
	}
	m.lost, m.barrier = true, nil
	s.lost++
	s.releaseBarrier()
}

// Finalized reports whether a rank has left the job in good order.
func (s *Server) Finalized(rank int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.members[rank].done
}

// Joined reports whether a rank is between Init and Finalize.
func (s *Server) Joined(rank int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.members[rank].joined
}

// Exited records that a rank exited with status 0. That is a failure if it had joined
// the job and not left it, or if others wait for it, now or later.
func (s *Server) Exited(rank int) *Failure {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members[rank].joined {
		return &Failure{Rank: rank, Code: 1, Reason: Unclosed}
	}
	if s.exited < 0 {
		s.exited = rank
	}
	return s.stranded()
}

// stranded reports a barrier that can never end.
func (s *Server) stranded() *Failure {
	switch {
	case s.waiting == 0 || s.exited < 0:
		return nil
	case s.members[s.exited].done:
		return &Failure{Rank: s.exited, Code: 1, Reason: "exited while other ranks still wait for it"}
	default:
		return &Failure{Rank: s.exited, Code: 1, Reason: "exited before Init, while other ranks wait for it"}
	}
}
