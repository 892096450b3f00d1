package mpi

import (
	"fmt"
	"strings"

	"github.com/rankwire/rankwire/internal/mem/bulk"
	"github.com/rankwire/rankwire/pml"
)

// claim describes a collective to the other ranks, when the job is being checked.
func (p *plan) claim(input []byte) *pml.Claim {
	claim := &pml.Claim{Terms: p.name, Input: input}
	// The two forms of a collective work together.
	if rest, nonblocking := strings.CutPrefix(p.name, "I"); nonblocking {
		claim.Terms = strings.ToUpper(rest[:1]) + rest[1:]
	}
	if p.root != ProcNull {
		claim.Terms += fmt.Sprint(", root ", p.root)
	}
	if p.op != (Op{}) {
		claim.Terms += ", op " + p.op.String()
	}
	switch e := p.element; {
	case e.size == 0 || e == planCounts(p).element:
	case p.bytes == varies:
		claim.Elements = ", " + e.signature.String()
	default:
		claim.Terms += fmt.Sprintf(", %d bytes", p.bytes)
		claim.Elements = fmt.Sprintf(" (%d of %v)", e.count(p.bytes), e.signature)
	}
	return claim
}

// onlyRead returns src, which the program must leave unchanged, unless the call writes to it.
func onlyRead[T any](dst, src []T) []byte {
	if bulk.Overlap(bytesOf(dst), bytesOf(src)) {
		return nil
	}
	return bytesOf(src)
}

// onRoot returns input on the root, and nothing on the ranks that do not read it.
func (c *Comm) onRoot(root int, input []byte) []byte {
	if c.rank != root {
		return nil
	}
	return input
}
