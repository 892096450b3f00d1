//go:build !portable

package hugepage

import (
	"encoding/binary"
	"os"
)

const smallPage = 4096

// missing returns how much of the huge page at start is not the process's own resident memory,
// which a move would add. A page that has only been read is the kernel's page of zeros, which
// mincore counts as resident. What pagemap, which may be nil, does not tell counts as missing.
func missing(pagemap *os.File, start uint64) int64 {
	const entrySize, presentAndExclusive = 8, 1<<63 | 1<<56
	var entries [hugePage / smallPage * entrySize]byte
	n, _ := pagemap.ReadAt(entries[:], int64(start/smallPage*entrySize))
	bytes := int64(hugePage)
	for i := 0; i+entrySize <= n; i += entrySize {
		if binary.NativeEndian.Uint64(entries[i:])&presentAndExclusive == presentAndExclusive {
			bytes -= smallPage
		}
	}
	return bytes
}
