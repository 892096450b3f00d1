//go:build !portable

package shm

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/rankwire/rankwire/btl"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// These ranks are processes, each with a module and its own limits. Root is exempt from some, so none is root.

const (
	rankEnv   = "SHM_TEST_RANK"
	nobody    = 65534
	fileLimit = 1024
)

func TestMain(m *testing.M) {
	if spec := os.Getenv(rankEnv); spec != "" {
		playRank(spec)
		return
	}
	m.Run()
}

type action string

const (
	dialPeers    action = "dial"
	stopItself   action = "stop"
	useUpFiles   action = "use up files" // all but N
	useUpFlight  action = "use up descriptors in flight"
	limitFiles   action = "limit the size of files" // to N
	limitBacklog action = "limit the backlog"
	release      action = "release" // what was used up, after N nanoseconds
)

type command struct {
	Do    action
	N     int
	Peers map[int32][]byte
}

// news is a rank's address, a command that is done, a peer's frame, or the error for a peer.
type news struct {
	Address []byte
	Done    bool
	Peer    int32
	Err     string
}

type process struct {
	*os.Process
	t        *testing.T
	rank     int32
	address  []byte
	commands *json.Encoder
	news     chan news
	heard    map[int32]bool
	errs     []string
}

func startRank(t *testing.T, rank int32, patience time.Duration) *process {
	if testing.Short() {
		t.Skip("it starts processes")
	}
	program, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), program)
	cmd.Env = append(os.Environ(), fmt.Sprintf("%s=%d %d", rankEnv, rank, patience))
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the context has killed it
	p := &process{Process: cmd.Process, t: t, rank: rank, commands: json.NewEncoder(stdin), news: make(chan news, 1024), heard: map[int32]bool{}}
	go decodeAll(stdout, p.news)
	p.address = p.next().Address
	return p
}

func decodeAll[T any](from io.Reader, to chan<- T) {
	defer close(to)
	for decoder := json.NewDecoder(bufio.NewReader(from)); ; {
		var v T
		if decoder.Decode(&v) != nil {
			return
		}
		to <- v
	}
}

func (p *process) next() (n news) {
	p.t.Helper()
	select {
	case got, alive := <-p.news:
		require.True(p.t, alive, "rank %d has exited", p.rank)
		n = got
	case <-time.After(2 * time.Minute):
		p.t.Fatalf("rank %d is silent, having heard of %d peers", p.rank, len(p.heard))
	}
	if n.Err != "" {
		p.errs = append(p.errs, n.Err)
	} else if !n.Done && n.Address == nil {
		p.heard[n.Peer] = true
	}
	return n
}

func (p *process) do(c command) {
	require.NoError(p.t, p.commands.Encode(c))
	for done := false; !done; {
		done = p.next().Done
	}
}

func (p *process) dial(peers ...*process) {
	c := command{Do: dialPeers, Peers: map[int32][]byte{}}
	for _, peer := range peers {
		if peer != p {
			c.Peers[peer.rank] = peer.address
		}
	}
	p.do(c)
}

func (p *process) expectFramesOf(peers ...*process) {
	p.t.Helper()
	for _, peer := range peers {
		for peer != p && !p.heard[peer.rank] {
			p.next()
			require.Empty(p.t, p.errs, "rank %d", p.rank)
		}
	}
}

func (p *process) expectError() (err string) {
	for len(p.errs) == 0 {
		p.next()
	}
	err, p.errs = p.errs[0], p.errs[1:]
	return err
}

func (p *process) awaitStop() {
	require.NoError(p.t, unix.Waitid(unix.P_PID, p.Pid, new(unix.Siginfo), unix.WSTOPPED, nil))
}

func pause(ranks ...*process) {
	for _, p := range ranks {
		require.NoError(p.t, p.Signal(unix.SIGSTOP))
	}
	for _, p := range ranks {
		p.awaitStop()
	}
}

func resume(ranks ...*process) {
	for _, p := range ranks {
		require.NoError(p.t, p.Signal(unix.SIGCONT))
	}
}

// player is the other side of a process. It sends a frame to each peer that connects.
type player struct {
	*module
	out  *json.Encoder
	held []int
}

func must(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func playRank(spec string) {
	var rank int32
	var patience time.Duration
	_, err := fmt.Sscan(spec, &rank, &patience)
	must(err)
	must(syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: fileLimit, Max: fileLimit}))
	if os.Geteuid() == 0 {
		// Root of a user namespace may have no other user to become, and is not exempt.
		if err := syscall.Setuid(nobody); !errors.Is(err, unix.EINVAL) {
			must(err)
		}
		must(unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0)) // which that has cleared
	}
	woken, commands := make(chan struct{}, 1), make(chan command)
	m, err := open(testConfig(btl.Name{Rank: rank}, woken), Options{}, patience)
	must(err)
	p := &player{module: m.(*module), out: json.NewEncoder(os.Stdout)}
	p.tell(news{Address: m.Address()})
	go decodeAll(os.Stdin, commands)
	for {
		if m.Poll(p) || !m.Arm(btl.OnAny) {
			continue
		}
		select {
		case <-woken:
		case c, ok := <-commands:
			if !ok {
				return
			}
			p.obey(c)
			p.tell(news{Done: true})
		}
		m.Disarm()
	}
}

func (p *player) obey(c command) {
	switch c.Do {
	case dialPeers:
		for rank, address := range c.Peers {
			must(p.Dial(btl.Name{Rank: rank}, address))
		}
	case stopItself:
		// Once the connector has taken two more orders in turn, it has acted on the earlier ones.
		for range 2 {
			for p.connector.ask(order{}); p.hasOrders(); {
				runtime.Gosched()
			}
		}
		must(unix.Kill(os.Getpid(), unix.SIGSTOP))
	case useUpFiles:
		for fd, err := unix.Dup(0); err == nil; fd, err = unix.Dup(0) {
			p.held = append(p.held, fd)
		}
		closeFDs(p.held[:c.N]...)
		p.held = p.held[c.N:]
	case useUpFlight:
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|socketFlags, 0)
		for p.held = pair[:]; err == nil; {
			err = socket(pair[0]).send([]byte{0}, make([]int, 200)...)
		}
		if !errors.Is(err, unix.ETOOMANYREFS) {
			log.Panic("descriptors in flight are not capped for user ", os.Geteuid(), ": ", err)
		}
	case limitFiles:
		must(unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(c.N), Max: uint64(c.N)}))
	case limitBacklog:
		must(unix.Listen(int(p.connector.listener.socket), 1))
	case release:
		time.Sleep(time.Duration(c.N))
		closeFDs(p.held...)
		p.held = nil
	}
}

func (p *player) hasOrders() bool {
	p.connector.mu.Lock()
	defer p.connector.mu.Unlock()
	return len(p.connector.orders) > 0
}

func (p *player) tell(n news) { must(p.out.Encode(n)) }

func (p *player) Unreachable(peer btl.Name, err error) {
	p.tell(news{Peer: peer.Rank, Err: err.Error()})
}

func (p *player) Connected(peer btl.Name, ep btl.Endpoint) btl.Handler {
	_, err := ep.Reserve(1)
	must(err)
	ep.Commit(0)
	return playerLane{p, peer}
}

type playerLane struct {
	*player
	peer btl.Name
}

func (l playerLane) Frame([]byte) bool { l.tell(news{Peer: l.peer.Rank}); return false }
func (l playerLane) Lost(err error)    { l.Unreachable(l.peer, err) }
func (playerLane) Done(btl.Op, error)  {}
func (playerLane) Writable()           {}
