package chaos

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strconv"
	"syscall"
	"testing"

	"github.com/rankwire/rankwire/internal/platform"
	"github.com/rankwire/rankwire/internal/test/jobtest"
	"github.com/rankwire/rankwire/mpi"
	"github.com/stretchr/testify/require"
)

// TestMain makes the test binary a rank, whose first argument names its program.
func TestMain(m *testing.M) {
	dieDuringInit()
	jobtest.Main(m, func(world *mpi.Comm, args []string) error {
		programs := losses()
		programs["kills"], programs["soak"], programs["cut"] = outliveKills, soak, outliveCut
		programs["Init"], programs["Close"] = outliveInit, outliveClose
		programs["rounds"], programs["server"], programs["client"] = soakRounds, serveJobs, joinServer
		maps.Copy(programs, stops())
		programs[args[0]](&rank{world, args[1:]})
		return nil
	})
}

// rank is a rank's world. It stands in for testing.T, and ends the job at the first failure.
type rank struct {
	*mpi.Comm
	args []string
}

func (r *rank) Errorf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "rank %d: %s\n", r.Rank(), fmt.Sprintf(format, args...))
	r.FailNow()
}

func (r *rank) FailNow() { r.Abort(1) }

func (r *rank) must(err error) { require.NoError(r, err) }

// number returns the first argument.
func (r *rank) number() int {
	n, err := strconv.Atoi(r.args[0])
	r.must(err)
	return n
}

func (r *rank) die() {
	r.must(syscall.Kill(os.Getpid(), syscall.SIGKILL))
	select {}
}

func transports() []string {
	if platform.Portable {
		return []string{"cci-tcp"}
	}
	return []string{"shm", "cci-tcp", "cci-sock"}
}

// onThisHost returns rankrun's flags for a job that uses only loopback.
func onThisHost(ranks int, transport string, more ...string) []string {
	return append([]string{"-n", strconv.Itoa(ranks), "--btl", transport, "-x", "RANKWIRE_IF_INCLUDE=127.0.0.1"}, more...)
}

// dice gives every rank that passes the same keys the same numbers.
func dice(keys ...int) *rand.Rand {
	var seed uint64
	for _, key := range keys {
		seed = seed*1_000_003 + uint64(key)
	}
	return rand.New(rand.NewPCG(seed, uint64(len(keys))))
}

// someSize is as likely to fall between any two powers of two, up to 2^bits.
func someSize(d *rand.Rand, bits int) int { return d.IntN(1 << d.IntN(bits+1)) }

// pattern returns bytes that differ for each position and each list of keys.
func pattern(size int, keys ...int) []byte {
	b, word := make([]byte, size+7), dice(keys...).Uint64()
	for at := 0; at < size; at += 8 {
		word = word*6364136223846793005 + 1
		binary.LittleEndian.PutUint64(b[at:], word^word>>32)
	}
	return b[:size:size]
}

// verify requires got to be a pattern.
func (r *rank) verify(got []byte, size int, keys ...int) {
	if want := pattern(size, keys...); !bytes.Equal(want, got) {
		at := 0
		for at < min(size, len(got)) && got[at] == want[at] {
			at++
		}
		require.Failf(r, "wrong data", "keys %v: want %d bytes, got %d, which differ at %d", keys, size, len(got), at)
	}
}
