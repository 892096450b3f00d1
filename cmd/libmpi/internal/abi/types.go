package abi

import "reflect"

// Number is a predefined datatype that is one number.
type Number struct {
	Name   string
	Handle Handle
	Kind   reflect.Kind
	// Size is in memory, and External in the representation external32.
	Size, External int
}

// The kinds of number that Go lacks.
const (
	Char reflect.Kind = reflect.UnsafePointer + 1 + iota // its sign depends on the CPU
	LongDouble
	LongDoubleComplex
	Quad
	QuadComplex
)

// Numbers lists them all. Of one kind, the last is the one that MPI_Type_match_size gives.
var Numbers = []Number{
	{"MPI_CHAR", 0x4c000101, Char, 1, 1},
	{"MPI_SIGNED_CHAR", 0x4c000118, reflect.Int8, 1, 1},
	{"MPI_UNSIGNED_CHAR", 0x4c000102, reflect.Uint8, 1, 1},
	{"MPI_BYTE", 0x4c00010d, reflect.Uint8, 1, 1},
	{"MPI_PACKED", 0x4c00010f, reflect.Uint8, 1, 1},
	{"MPI_WCHAR", 0x4c00040e, reflect.Int32, 4, 2},
	{"MPI_SHORT", 0x4c000203, reflect.Int16, 2, 2},
	{"MPI_UNSIGNED_SHORT", 0x4c000204, reflect.Uint16, 2, 2},
	{"MPI_INT", 0x4c000405, reflect.Int32, 4, 4},
	{"MPI_UNSIGNED", 0x4c000406, reflect.Uint32, 4, 4},
	{"MPI_LONG", 0x4c000807, reflect.Int64, 8, 4},
	{"MPI_UNSIGNED_LONG", 0x4c000808, reflect.Uint64, 8, 4},
	{"MPI_LONG_LONG_INT", 0x4c000809, reflect.Int64, 8, 8},
	{"MPI_UNSIGNED_LONG_LONG", 0x4c000819, reflect.Uint64, 8, 8},
	{"MPI_FLOAT", 0x4c00040a, reflect.Float32, 4, 4},
	{"MPI_DOUBLE", 0x4c00080b, reflect.Float64, 8, 8},
	{"MPI_LONG_DOUBLE", 0x4c00100c, LongDouble, 16, 16},
	{"MPI_INT8_T", 0x4c000137, reflect.Int8, 1, 1},
	{"MPI_INT16_T", 0x4c000238, reflect.Int16, 2, 2},
	{"MPI_INT32_T", 0x4c000439, reflect.Int32, 4, 4},
	{"MPI_INT64_T", 0x4c00083a, reflect.Int64, 8, 8},
	{"MPI_UINT8_T", 0x4c00013b, reflect.Uint8, 1, 1},
	{"MPI_UINT16_T", 0x4c00023c, reflect.Uint16, 2, 2},
	{"MPI_UINT32_T", 0x4c00043d, reflect.Uint32, 4, 4},
	{"MPI_UINT64_T", 0x4c00083e, reflect.Uint64, 8, 8},
	{"MPI_C_BOOL", 0x4c00013f, reflect.Bool, 1, 1},
	{"MPI_C_COMPLEX", 0x4c000840, reflect.Complex64, 8, 8},
	{"MPI_C_DOUBLE_COMPLEX", 0x4c001041, reflect.Complex128, 16, 16},
	{"MPI_C_LONG_DOUBLE_COMPLEX", 0x4c002042, LongDoubleComplex, 32, 32},
	{"MPI_AINT", 0x4c000843, reflect.Int64, 8, 8},
	{"MPI_OFFSET", 0x4c000844, reflect.Int64, 8, 8},
	{"MPI_COUNT", 0x4c000845, reflect.Int64, 8, 8},
	{"MPI_CXX_BOOL", 0x4c000133, reflect.Bool, 1, 1},
	{"MPI_CXX_FLOAT_COMPLEX", 0x4c000834, reflect.Complex64, 8, 8},
	{"MPI_CXX_DOUBLE_COMPLEX", 0x4c001035, reflect.Complex128, 16, 16},
	{"MPI_CXX_LONG_DOUBLE_COMPLEX", 0x4c002036, LongDoubleComplex, 32, 32},
	{"MPI_CHARACTER", 0x4c00011a, reflect.Uint8, 1, 1},
	{"MPI_LOGICAL", 0x4c00041d, reflect.Int32, 4, 4},
	{"MPI_INTEGER", 0x4c00041b, reflect.Int32, 4, 4},
	{"MPI_REAL", 0x4c00041c, reflect.Float32, 4, 4},
	{"MPI_DOUBLE_PRECISION", 0x4c00081f, reflect.Float64, 8, 8},
	{"MPI_COMPLEX", 0x4c00081e, reflect.Complex64, 8, 8},
	{"MPI_DOUBLE_COMPLEX", 0x4c001022, reflect.Complex128, 16, 16},
	{"MPI_INTEGER1", 0x4c00012d, reflect.Int8, 1, 1},
	{"MPI_INTEGER2", 0x4c00022f, reflect.Int16, 2, 2},
	{"MPI_INTEGER4", 0x4c000430, reflect.Int32, 4, 4},
	{"MPI_INTEGER8", 0x4c000831, reflect.Int64, 8, 8},
	{"MPI_REAL4", 0x4c000427, reflect.Float32, 4, 4},
	{"MPI_REAL8", 0x4c000829, reflect.Float64, 8, 8},
	{"MPI_REAL16", 0x4c00102b, Quad, 16, 16},
	{"MPI_COMPLEX8", 0x4c000828, reflect.Complex64, 8, 8},
	{"MPI_COMPLEX16", 0x4c00102a, reflect.Complex128, 16, 16},
	{"MPI_COMPLEX32", 0x4c00202c, QuadComplex, 32, 32},
}

// Pair is a predefined datatype for MPI_MINLOC and MPI_MAXLOC.
type Pair struct {
	Name         string
	Handle       Handle
	Value, Index string
}

// Pairs lists them all. Those that count as Made take the first such handles.
var Pairs = []Pair{
	{"MPI_FLOAT_INT", 0x8c000000, "MPI_FLOAT", "MPI_INT"},
	{"MPI_DOUBLE_INT", 0x8c000001, "MPI_DOUBLE", "MPI_INT"},
	{"MPI_LONG_INT", 0x8c000002, "MPI_LONG", "MPI_INT"},
	{"MPI_SHORT_INT", 0x8c000003, "MPI_SHORT", "MPI_INT"},
	{"MPI_LONG_DOUBLE_INT", 0x8c000004, "MPI_LONG_DOUBLE", "MPI_INT"},
	{"MPI_2INT", 0x4c000816, "MPI_INT", "MPI_INT"},
	{"MPI_2INTEGER", 0x4c000820, "MPI_INTEGER", "MPI_INTEGER"},
	{"MPI_2REAL", 0x4c000821, "MPI_REAL", "MPI_REAL"},
	{"MPI_2DOUBLE_PRECISION", 0x4c001023, "MPI_DOUBLE_PRECISION", "MPI_DOUBLE_PRECISION"},
}

// Datatypes that the library names itself.
const (
	Byte   Handle = 0x4c00010d
	Offset Handle = 0x4c000844
	LB     Handle = 0x4c000010
	UB     Handle = 0x4c000011
)
