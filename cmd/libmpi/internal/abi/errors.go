package abi

// Class is a class of errors.
type Class int32

// An error code has its class in the low bits. Those that programs add lie above LastCode.
const (
	ClassBits = 7
	LastCode  = 0x3fffffff
)

// The classes.
const (
	Success               Class = 0
	ErrBuffer             Class = 1
	ErrCount              Class = 2
	ErrType               Class = 3
	ErrTag                Class = 4
	ErrComm               Class = 5
	ErrRank               Class = 6
	ErrRoot               Class = 7
	ErrGroup              Class = 8
	ErrOp                 Class = 9
	ErrTopology           Class = 10
	ErrDims               Class = 11
	ErrArg                Class = 12
	ErrUnknown            Class = 13
	ErrTruncate           Class = 14
	ErrOther              Class = 15
	ErrIntern             Class = 16
	ErrInStatus           Class = 17
	ErrPending            Class = 18
	ErrRequest            Class = 19
	ErrAccess             Class = 20
	ErrAmode              Class = 21
	ErrBadFile            Class = 22
	ErrConversion         Class = 23
	ErrDupDatarep         Class = 24
	ErrFileExists         Class = 25
	ErrFileInUse          Class = 26
	ErrFile               Class = 27
	ErrInfo               Class = 28
	ErrInfoKey            Class = 29
	ErrInfoValue          Class = 30
	ErrInfoNoKey          Class = 31
	ErrIO                 Class = 32
	ErrName               Class = 33
	ErrNoMem              Class = 34
	ErrNotSame            Class = 35
	ErrNoSpace            Class = 36
	ErrNoSuchFile         Class = 37
	ErrPort               Class = 38
	ErrQuota              Class = 39
	ErrReadOnly           Class = 40
	ErrService            Class = 41
	ErrSpawn              Class = 42
	ErrUnsupportedDatarep Class = 43
	ErrUnsupported        Class = 44
	ErrWin                Class = 45
	ErrBase               Class = 46
	ErrLocktype           Class = 47
	ErrKeyval             Class = 48
	ErrRMAConflict        Class = 49
	ErrRMASync            Class = 50
	ErrSize               Class = 51
	ErrDisp               Class = 52
	ErrAssert             Class = 53
	ErrRMARange           Class = 55
	ErrRMAAttach          Class = 56
	ErrRMAShared          Class = 57
	ErrRMAFlavor          Class = 58
	ErrProcAborted        Class = 76
	ErrValueTooLarge      Class = 77
)

var classTexts = map[Class]string{
	Success:               "no error",
	ErrBuffer:             "invalid buffer",
	ErrCount:              "invalid count",
	ErrType:               "invalid datatype",
	ErrTag:                "invalid tag",
	ErrComm:               "invalid communicator",
	ErrRank:               "invalid rank",
	ErrRoot:               "invalid root",
	ErrGroup:              "invalid group",
	ErrOp:                 "invalid op",
	ErrTopology:           "invalid topology",
	ErrDims:               "invalid dimensions",
	ErrArg:                "invalid argument",
	ErrUnknown:            "unknown error",
	ErrTruncate:           "message truncated",
	ErrOther:              "other error",
	ErrIntern:             "internal error",
	ErrInStatus:           "the error is in a status",
	ErrPending:            "request pending",
	ErrRequest:            "invalid request",
	ErrAccess:             "permission denied",
	ErrAmode:              "invalid access mode",
	ErrBadFile:            "invalid file name",
	ErrConversion:         "conversion failed",
	ErrDupDatarep:         "representation defined already",
	ErrFileExists:         "file exists",
	ErrFileInUse:          "file in use",
	ErrFile:               "invalid file",
	ErrInfo:               "invalid info",
	ErrInfoKey:            "invalid info key",
	ErrInfoValue:          "invalid info value",
	ErrInfoNoKey:          "no such info key",
	ErrIO:                 "input or output failed",
	ErrName:               "no such service",
	ErrNoMem:              "out of memory",
	ErrNotSame:            "the ranks' calls differ",
	ErrNoSpace:            "no space left",
	ErrNoSuchFile:         "no such file",
	ErrPort:               "invalid port",
	ErrQuota:              "quota exceeded",
	ErrReadOnly:           "read-only file",
	ErrService:            "invalid service",
	ErrSpawn:              "spawning failed",
	ErrUnsupportedDatarep: "unsupported representation",
	ErrUnsupported:        "unsupported operation",
	ErrWin:                "invalid window",
	ErrBase:               "invalid base address",
	ErrLocktype:           "invalid lock type",
	ErrKeyval:             "invalid keyval",
	ErrRMAConflict:        "conflicting accesses",
	ErrRMASync:            "wrong synchronisation",
	ErrSize:               "invalid size",
	ErrDisp:               "invalid displacement",
	ErrAssert:             "invalid assertion",
	ErrRMARange:           "access outside the window",
	ErrRMAAttach:          "cannot attach",
	ErrRMAShared:          "cannot share memory",
	ErrRMAFlavor:          "wrong flavour of window",
	ErrProcAborted:        "a peer is lost",
	ErrValueTooLarge:      "value too large",
}

func (c Class) String() string {
	if text, known := classTexts[c]; known {
		return text
	}
	return ErrUnknown.String()
}
