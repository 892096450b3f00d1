package pmi

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// mappingKey names the launcher's own entry that says where ranks run. Its value,
// such as "(vector,(0,2,4),(2,1,1))", lists blocks of first host, number of hosts
// and ranks on each. The list repeats until every rank has a host.
const mappingKey = "PMI_process_mapping"

// longMappingKey holds a mapping too long for the lines of other clients, which only ours ask
// for. Without a mapping, each rank would fetch every rank's host name.
const longMappingKey = "rankwire_process_mapping"

// maxReply leaves room for the mapping of a million ranks that follow no pattern.
const maxReply = 32 << 20

// parseMapping returns the host of each rank, or nil if text is no mapping.
func parseMapping(text string, size int) []int {
	blocks, ok := strings.CutPrefix(text, "(vector,")
	fields := strings.FieldsFunc(blocks, func(r rune) bool { return strings.ContainsRune("(),", r) })
	if !ok || len(fields) == 0 || len(fields)%3 != 0 {
		return nil
	}
	numbers := make([]int, len(fields))
	for i, field := range fields {
		n, err := strconv.ParseUint(field, 10, 30) // so that a host number cannot overflow
		if err != nil || n == 0 && i%3 != 0 {
			return nil
		}
		numbers[i] = int(n)
	}
	hosts := make([]int, 0, size)
	for {
		for block := range slices.Chunk(numbers, 3) {
			for host := range block[1] {
				for range block[2] {
					if hosts = append(hosts, block[0]+host); len(hosts) == size {
						return hosts
					}
				}
			}
		}
	}
}

// formatMapping is the inverse of parseMapping.
func formatMapping(hosts []int) string {
	type block struct{ first, hosts, each int }
	var blocks []block
	for rest := hosts[:period(hosts)]; len(rest) > 0; {
		run := 1
		for run < len(rest) && rest[run] == rest[0] {
			run++
		}
		if last := len(blocks) - 1; last >= 0 && blocks[last].each == run && blocks[last].first+blocks[last].hosts == rest[0] {
			blocks[last].hosts++
		} else {
			blocks = append(blocks, block{rest[0], 1, run})
		}
		rest = rest[run:]
	}
	var text strings.Builder
	for _, b := range blocks {
		fmt.Fprintf(&text, ",(%d,%d,%d)", b.first, b.hosts, b.each)
	}
	return "(vector" + text.String() + ")"
}

// period returns the length of the shortest prefix whose repetition gives hosts.
func period(hosts []int) int {
	for p := 1; p < len(hosts); p++ {
		if hosts[p] != hosts[p-1] && slices.Equal(hosts[p:], hosts[:len(hosts)-p]) {
			return p
		}
	}
	return len(hosts)
}
