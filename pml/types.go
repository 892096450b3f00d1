package pml

// A message has 32 bits for the type of its elements. They are opaque here, but for
// AnyType and what Named returns, which no other type may look like:
//
//	11 | a hash of the field names (15 bits) | the type without them, in short (15 bits)

// AnyType is the type of plain bytes, which match every other.
const AnyType = 0

const (
	namedFlags = 3 << 30
	shortBits  = 15
	// smallTypes stay themselves when they are shortened, so that no two kinds of number ever match.
	smallTypes = 32
	mixedTypes = 256
)

// Named adds a hash of field names to a type. The result matches what typ does, except
// a type with other names.
func Named(typ, names uint32) uint32 {
	return namedFlags | names%(1<<shortBits)<<shortBits | shorten(typ, shortBits)
}

// Unnamed returns the short form of the type that Named was given, and any other type as it is.
func Unnamed(typ uint32) uint32 {
	if typ >= namedFlags {
		return typ % (1 << shortBits)
	}
	return typ
}

// shorten changes nothing the second time.
func shorten(typ uint32, bits int) uint32 {
	if typ < 1<<bits {
		return typ
	}
	return smallTypes + typ%(1<<bits-smallTypes-1) // an odd divisor makes every bit count
}

func match(a, b uint32) bool { return a == b || a == AnyType || b == AnyType }

// Mixed returns the type of packed numbers of several kinds, given that of the first. As in MPI, its receive
// takes a message of just that kind too, which may be the start of an element.
func Mixed(first uint32) uint32 { return mixedTypes + first }

func matchLoosely(message, receive uint32) bool {
	return message < smallTypes && Mixed(message) == receive || matchWithoutNames(message, receive)
}

// matchWithoutNames reports whether just one of two types has names, and they match otherwise.
func matchWithoutNames(a, b uint32) bool {
	return (a >= namedFlags) != (b >= namedFlags) && match(shorten(Unnamed(a), shortBits), shorten(Unnamed(b), shortBits))
}

// In a collective the same 32 bits hold the stamp too, and are called a signature. Names
// take room from both, which weakens only the comparison with a rank that has none:
//
//	0 | the type in short (15 bits)          | the stamp (16 bits)
//	1 | shorter (7 bits) | the names (8 bits) | the stamp, with the other 7 bits of the names over its top
const (
	namedSignature = 1 << 31
	shorterBits    = 7
	clearStampBits = 9
)

func signature(typ uint32, stamp uint16) uint32 {
	if typ < namedFlags {
		return shorten(typ, shortBits)<<16 | uint32(stamp)
	}
	names := typ &^ namedFlags >> shortBits
	return namedSignature | shorten(Unnamed(typ), shorterBits)<<24 | names<<clearStampBits ^ uint32(stamp)
}

func compareSignatures(a, b uint32) (sameType, sameStamp bool) {
	plain, named := min(a, b), max(a, b)
	if plain >= namedSignature || named < namedSignature {
		return match(a>>16, b>>16), uint16(a) == uint16(b)
	}
	return match(shorten(plain>>16, shorterBits), named&^namedSignature>>24), (a^b)%(1<<clearStampBits) == 0
}
