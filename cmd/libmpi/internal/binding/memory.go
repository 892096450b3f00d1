package binding

import (
	"math"
	"math/bits"
	"runtime"
	"unsafe"

	"github.com/rankwire/rankwire/cmd/libmpi/internal/abi"
)

// The program's memory. An address stays an integer until it is used, since some are none, such as MPI_IN_PLACE.

// These names tell package gen the C type of an argument. A plain int is C's.
type (
	address = uintptr
	aint    = int     // an MPI_Aint, MPI_Offset or MPI_Count
	count   = int     // an int, or in a call's _c form an MPI_Count
	ints    = numbers // an array of int
	aints   = numbers
	counts  = numbers
)

func cast[T any](a address) *T { return *(**T)(unsafe.Pointer(&a)) }

func pointer[T any](a address) *T {
	if a == 0 {
		refuse(abi.ErrArg, "a pointer is null")
	}
	return cast[T](a)
}

// array is one of C's, whose length some other argument has.
type array[T any] address

func (a array[T]) slice(n int) []T {
	if nonNegative(n, "a count") == 0 {
		return nil
	}
	return unsafe.Slice(pointer[T](address(a)), n)
}

// firstAddress is the least at which a process can have memory.
const firstAddress = 4096

func bytesAt(a address, n int) []byte {
	if n == 0 {
		return nil
	}
	if int(a) < firstAddress {
		refuse(abi.ErrBuffer, "the buffer is null, or MPI_IN_PLACE where that has no meaning")
	}
	return sliceAt(a, n)
}

func sliceAt(a address, n int) []byte { return unsafe.Slice(cast[byte](a), n) }

// addressOf is for memory that is not on a goroutine's stack, and is kept alive.
func addressOf[T any](p *T) address { return address(unsafe.Pointer(p)) }

func startOf(b []byte) address { return addressOf(unsafe.SliceData(b)) }

// pinned lets C use p until the pins are released.
func pinned[T any](pins *runtime.Pinner, p *T) address {
	pins.Pin(p)
	return addressOf(p)
}

func stringAt(a address) string {
	n := 0
	for *pointer[byte](a + address(n)) != 0 {
		n++
	}
	return string(unsafe.Slice(cast[byte](a), n))
}

// putString cuts s to fit room, with its last 0, and returns its length there.
func putString(a address, s string, room int) int {
	s = s[:min(len(s), room-1)]
	return copy(array[byte](a).slice(len(s)+1), s+"\x00") - 1
}

// numbers is an array of integers of 4 bytes or, if wide, of 8.
type numbers struct {
	at   address
	wide bool
}

func (n numbers) get(i int) int {
	if n.wide {
		return array[int](n.at).slice(i + 1)[i]
	}
	return int(array[int32](n.at).slice(i + 1)[i])
}

func (n numbers) set(i, value int) {
	switch {
	case n.wide:
		array[int](n.at).slice(i + 1)[i] = value
	case value != int(int32(value)):
		refuse(abi.ErrValueTooLarge, "%d does not fit an int", value)
	default:
		array[int32](n.at).slice(i + 1)[i] = int32(value)
	}
}

func (n numbers) read(length int) []int {
	values := make([]int, nonNegative(length, "a count"))
	for i := range values {
		values[i] = n.get(i)
	}
	return values
}

// write stores as many values as there is room for.
func (n numbers) write(values []int, room int) {
	for i := range min(len(values), room) {
		n.set(i, values[i])
	}
}

func countOf(word uintptr, wide bool) count {
	if wide {
		return int(word)
	}
	return int(int32(word))
}

func putCount(a address, n count, wide bool) {
	if !wide && n > math.MaxInt32 {
		n = abi.Undefined
	}
	numbers{a, wide}.set(0, n)
}

// fits reports whether the product is so small that a few such can be added.
func fits(a, b int) bool {
	high, low := bits.Mul64(uint64(max(a, -a)), uint64(max(b, -b)))
	return high == 0 && low < 1<<60
}

// product is for sizes and offsets that the program chooses.
func product(a, b int) int {
	if !fits(a, b) {
		refuse(abi.ErrValueTooLarge, "%d times %d is more than any memory or file has", a, b)
	}
	return a * b
}

func flag(b bool) int {
	if b {
		return 1
	}
	return 0
}

func nonNegative(n int, what string) int {
	if n < 0 {
		refuseNegative(n, what)
	}
	return n
}

// refuseNegative is apart so that nonNegative is inlined.
//
//go:noinline
func refuseNegative(n int, what string) {
	refuse(abi.ErrCount, "%s is %d, and must not be negative", what, n)
}
