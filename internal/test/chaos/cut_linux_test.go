package chaos

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rankwire/rankwire/mpi"
	"github.com/stretchr/testify/require"
)

// outliveCut keeps every kind of work going between two hosts. Meanwhile rank 0 waits
// until both links carry data, and then runs its arguments as a command, which cuts one.
func outliveCut(r *rank) {
	const roundsAfter = 8
	var isCut atomic.Bool
	var all sync.WaitGroup
	for i, work := range works() {
		c, err := r.Dup()
		r.must(err)
		all.Go(func() {
			for round, after := 0, 0; after < roundsAfter; round++ {
				r.must(work(r, c, round*len(works())+i))
				if i == 0 && r.Rank() == 0 && !isCut.Load() && min(r.sent("link0"), r.sent("link1")) > 2<<20 {
					output, err := exec.Command(r.args[0], r.args[1:]...).CombinedOutput()
					require.NoError(r, err, "%s", output)
					isCut.Store(true)
				}
				cut, err := mpi.BcastValue(c, isCut.Load(), 0)
				if r.must(err); cut {
					after++
				}
			}
		})
	}
	all.Wait()
}

func (r *rank) sent(link string) int {
	text, err := os.ReadFile("/sys/class/net/" + link + "/statistics/tx_bytes")
	r.must(err)
	n, err := strconv.Atoi(strings.TrimSpace(string(text)))
	r.must(err)
	return n
}
