package chaos

import (
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rankwire/rankwire/internal/test/jobtest"
	"github.com/rankwire/rankwire/mpi"
	"github.com/stretchr/testify/assert"
)

func TestProcessesOutliveAKillDuringInitOrClose(t *testing.T) {
	for i := range *kills {
		call, transport := []string{"Init", "Close"}[i%2], transports()[i%len(transports())]
		t.Run(call+" on "+transport, func(t *testing.T) {
			job := jobtest.Run(t, onThisHost(4, transport, "--keep-going", "--timeout", "20"), call)
			assert.Equal(t, 1, strings.Count(job.Stderr, "killed by signal 9"), job.Stderr)
		})
	}
}

func dieSoon() { time.AfterFunc(rand.N(time.Microsecond<<rand.N(15)), new(rank).die) }

// dieDuringInit runs before Init, so it has only the launcher's word for which rank this is.
func dieDuringInit() {
	if os.Args[len(os.Args)-1] == "Init" && os.Getenv("RANKWIRE_RANK") == strconv.Itoa(victim) {
		dieSoon()
	}
}

func outliveInit(r *rank) {
	if r.Rank() == victim {
		select {}
	}
	r.lost(second(mpi.Recv[byte](r.Comm, nil, victim, 0)))
	r.regroup()
}

func outliveClose(r *rank) {
	_, _ = r.Agree(true) // this connects every two ranks, and the victim may be dead before it ends
	if r.Rank() == victim {
		dieSoon()
		r.must(r.Close())
		select {}
	}
}
