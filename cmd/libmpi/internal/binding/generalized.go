package binding

import (
	"math"
	"runtime"
	"sync/atomic"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
)

// generalized is a request that the program completes. It is a receive from this
// rank itself, so that the engine can wait for it together with others.
type generalized struct {
	onQuery, onFree, onCancel, state address
	tag                              int
	events                           atomic.Int32
}

const completed, abandoned = 1, 2

var generalizedTags atomic.Int32

func mpiGrequestStart(onQuery, onFree, onCancel, state address) abi.Handle {
	g := &generalized{onQuery: onQuery, onFree: onFree, onCancel: onCancel, state: state, tag: int(generalizedTags.Add(1) & math.MaxInt32)}
	r := newRequest(nil, private.PML.Irecv(&anyBytes, private.Rank, g.tag))
	r.general = g
	return r.handle
}

func mpiGrequestComplete(h abi.Handle) {
	g := requestOf(h).general
	if g == nil {
		refuse(abi.ErrRequest, "it is not a generalized one")
	}
	before := g.events.Or(completed)
	if before&completed != 0 {
		refuse(abi.ErrRequest, "it is complete already")
	}
	if check(engine.Free(private.PML.Isend(&anyBytes, private.Rank, g.tag, false))); before&abandoned != 0 {
		mpiRequestFree(&h)
	}
}

// abandon reports whether the request can be freed now. If not, its completion does that.
func (g *generalized) abandon() bool { return g.events.Or(abandoned)&completed != 0 }

func (g *generalized) cancel() {
	if g.onCancel != 0 {
		checkCode(host.Invoke(g.onCancel, [6]uintptr{g.state, uintptr(g.events.Load() & completed)}))
	}
}

func (r *request) query() {
	var pins runtime.Pinner
	defer pins.Unpin()
	r.callBack(r.general.onQuery, pinned(&pins, &r.status))
}

func (r *request) freeState() { r.callBack(r.general.onFree, 0) }

func (r *request) callBack(function, argument address) {
	if function == 0 {
		return
	}
	if code := host.Invoke(function, [6]uintptr{r.general.state, argument}); code != 0 {
		r.failure = &failure{code: code}
	}
}
