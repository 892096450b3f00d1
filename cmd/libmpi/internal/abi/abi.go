// Package abi has the values of MPICH's binary interface, as its mpi.h gives them on 64-bit Linux.
// No other Go file knows one, so another interface would need only another table.
package abi

// Handle names an object. Its top bits say whether it is predefined, and of which kind.
type Handle uint32

// A Handle is a flag, a kind of object and an index.
const (
	Predefined Handle = 0x40000000
	Made       Handle = 0x80000000
	KindMask   Handle = 0x3c000000
	IndexMask  Handle = 1<<26 - 1
)

// The null handles, which are also the kinds.
const (
	CommNull       Handle = 0x04000000
	GroupNull      Handle = 0x08000000
	DatatypeNull   Handle = 0x0c000000
	FileNull       Handle = 0x10000000 // only inside the library: an MPI_File has the size of a pointer, and its null is 0
	ErrhandlerNull Handle = 0x14000000
	OpNull         Handle = 0x18000000
	InfoNull       Handle = 0x1c000000
	WinNull        Handle = 0x20000000
	KeyvalInvalid  Handle = 0x24000000
	RequestNull    Handle = 0x2c000000
	MessageNull           = RequestNull
)

// Predefined objects.
const (
	CommWorld      Handle = 0x44000000
	CommSelf       Handle = 0x44000001
	GroupEmpty     Handle = 0x48000000
	ErrorsAreFatal Handle = 0x54000000
	ErrorsReturn   Handle = 0x54000001
	ErrorsAbort    Handle = 0x54000003
	InfoEnv        Handle = 0x5c000001
	MessageNoProc  Handle = 0x6c000000
)

// Predefined ops.
const (
	Max Handle = 0x58000001 + iota
	Min
	Sum
	Prod
	LAnd
	BAnd
	LOr
	BOr
	LXor
	BXor
	MinLoc
	MaxLoc
	Replace
	NoOp
)

// Predefined attributes of communicators.
const (
	TagUB Handle = 0x64400001 + 2*iota
	Host
	IO
	WtimeIsGlobal
	UniverseSize
	LastUsedCode
	Appnum
)

// Predefined attributes of windows.
const (
	WinBase Handle = 0x66000001 + 2*iota
	WinSize
	WinDispUnit
	WinCreateFlavor
	WinModel
)

// Status is an MPI_Status.
type Status struct {
	countLow, countHighAndCancelled uint32
	Source, Tag                     int32
	Error                           int32
}

// Bytes is the length of the message.
func (s *Status) Bytes() int { return int(s.countLow) | int(s.countHighAndCancelled>>1)<<32 }

// Cancelled reports whether the request was.
func (s *Status) Cancelled() bool { return s.countHighAndCancelled&1 == 1 }

// Set stores the hidden fields.
func (s *Status) Set(bytes int, cancelled bool) {
	if s.countLow, s.countHighAndCancelled = uint32(bytes), uint32(bytes>>32)<<1; cancelled {
		s.countHighAndCancelled++
	}
}

// Addresses that are none.
const (
	InPlace         = ^uintptr(0)
	BufferAutomatic = ^uintptr(1)
	StatusIgnore    = 1
)

// Ranks, tags and other numbers.
const (
	ProcNull      = -1
	AnySource     = -2
	Root          = -3
	AnyTag        = -1
	Undefined     = -32766
	BsendOverhead = 96

	Ident            = 0
	Congruent        = 1
	Similar          = 2
	Unequal          = 3
	Graph            = 1
	Cart             = 2
	DistGraph        = 3
	CommTypeShared   = 1
	CommTypeHWGuided = 2
	ThreadSingle     = 0
	ThreadMultiple   = 3

	TypeclassReal     = 1
	TypeclassInteger  = 2
	TypeclassComplex  = 3
	OrderC            = 56
	OrderFortran      = 57
	DistributeBlock   = 121
	DistributeCyclic  = 122
	DistributeNone    = 123
	DistributeDefault = -49767

	FlavorCreate   = 1
	FlavorAllocate = 2
	FlavorDynamic  = 3
	FlavorShared   = 4
	WinUnified     = 2
	LockExclusive  = 234
	LockShared     = 235
	ModeNoCheck    = 1024

	ModeCreate          = 1
	ModeReadOnly        = 2
	ModeWriteOnly       = 4
	ModeReadWrite       = 8
	ModeDeleteOnClose   = 16
	ModeExclusive       = 64
	ModeAppend          = 128
	ModeSequential      = 256
	SeekSet             = 600
	SeekCur             = 602
	SeekEnd             = 604
	DisplacementCurrent = -54278278
)

// Room for texts, with their last 0, except that of info.
const (
	MaxProcessorName  = 128
	MaxObjectName     = 128
	MaxDatarep        = 128
	MaxLibraryVersion = 8192
	MaxErrorString    = 512
	MaxInfoKey        = 255
	MaxInfoValue      = 1024
)

// Combiner says which call has made a datatype.
type Combiner int32

// The combiners.
const (
	Named         Combiner = 1
	Dup           Combiner = 2
	Contiguous    Combiner = 3
	Vector        Combiner = 4
	Hvector       Combiner = 6
	Indexed       Combiner = 7
	Hindexed      Combiner = 9
	IndexedBlock  Combiner = 10
	Struct        Combiner = 12
	Subarray      Combiner = 13
	Darray        Combiner = 14
	Resized       Combiner = 18
	HindexedBlock Combiner = 19
)
