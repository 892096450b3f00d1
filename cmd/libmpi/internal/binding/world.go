package binding

import (
	"math"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
	"github.com/rankwire/rankwire/internal/boot/pmi"
	"github.com/rankwire/rankwire/internal/rank/comm"
	"github.com/rankwire/rankwire/internal/rank/join"
	"github.com/rankwire/rankwire/internal/rank/start"
	"github.com/rankwire/rankwire/pml"
)

const (
	unstarted int32 = iota
	starting
	running
	finalized
)

var phase atomic.Int32

// These are set by MPI_Init.
var (
	engine      *pml.Engine
	world, self *communicator
	parent      abi.Handle
	// private has the world's ranks, for messages that belong to no communicator of the program's.
	private     *comm.Comm
	mainThread  uintptr
	threadLevel int
	// environment has the predefined attributes of a communicator. One that is nil is not set.
	environment map[abi.Handle]*int32
)

//mpi:anytime
func mpiInit(argc, argv address) { mpiInitThread(argc, argv, abi.ThreadSingle) }

//mpi:anytime
func mpiInitThread(_, _ address, required int) (provided int) {
	if !phase.CompareAndSwap(unstarted, starting) {
		refuse(abi.ErrOther, "MPI has been initialised already")
	}
	host.Begin()
	all := comm.NewWorld(must(start.FromEnv()))
	engine, private = all.World.Engine, all.World.NewComm(all.World.PrivateID(), all.Group)
	world, self = defineComm(abi.CommWorld, "MPI_COMM_WORLD", all), defineComm(abi.CommSelf, "MPI_COMM_SELF", all.Self())
	parent = abi.CommNull
	if both := join.Parent(all); both != nil {
		c := newInter(both, both.Group.Size()-world.size, errorsFatal)
		c.name, parent = "MPI_COMM_PARENT", c.register()
	}
	mainThread, threadLevel = host.Thread(), min(max(required, abi.ThreadSingle), abi.ThreadMultiple)
	describeEnvironment()
	phase.Store(running)
	host.Running()
	return threadLevel
}

func describeEnvironment() {
	environment = map[abi.Handle]*int32{
		abi.TagUB: new(int32(math.MaxInt32)), abi.Host: new(int32(abi.ProcNull)), abi.IO: new(int32(abi.AnySource)),
		abi.WtimeIsGlobal: new(int32), abi.LastUsedCode: &codes.last, abi.UniverseSize: nil, abi.Appnum: nil,
	}
	if launcher, ok := world.core.World.Launcher.(*pmi.Client); ok {
		if n, err := launcher.Program(); err == nil && n >= 0 {
			environment[abi.Appnum] = new(int32(n))
		}
	}
	name, _ := os.Hostname() // without one, the value is empty
	folder, _ := os.Getwd()
	infos.define(abi.InfoEnv, &info{entries: []entry{
		{"command", os.Args[0]}, {"argv", strings.Join(os.Args[1:], " ")}, {"maxprocs", strconv.Itoa(world.size)}, {"host", name}, {"wdir", folder},
	}})
}

func mpiFinalize() {
	self.deleteAttributes()
	world.deleteAttributes()
	host.Flush() // another rank may end the job while this one waits
	err := world.core.World.Close()
	phase.Store(finalized)
	host.Finalized()
	check(err)
}

//mpi:anytime
func mpiAbort(_ abi.Handle, code int) {
	host.Flush()
	abort(code)
}

func abort(code int) {
	if phase.Load() == running {
		world.core.World.Abort(code)
	}
	os.Exit(code)
}

func mpiQueryThread() int          { return threadLevel }
func mpiIsThreadMain() bool        { return host.Thread() == mainThread }
func mpiCommGetParent() abi.Handle { return parent }

//mpi:anytime
func mpiGetVersion() (version, subversion int) { return 3, 1 }

//mpi:anytime
func mpiGetLibraryVersion(text address) (length int) {
	version := "(devel)"
	if build, ok := debug.ReadBuildInfo(); ok {
		version = build.Main.Version
	}
	return putString(text, "Rankwire "+version+", MPI 3.1 with MPICH's ABI", abi.MaxLibraryVersion)
}

func mpiGetProcessorName(name address) (length int) {
	return putString(name, must(os.Hostname()), abi.MaxProcessorName)
}
