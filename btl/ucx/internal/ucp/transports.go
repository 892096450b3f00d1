//go:build ucx && cgo && linux && !portable

package ucp

import (
	"slices"
	"strings"
)

// splitTransports divides a value of UCX_TLS between the scopes. A scope may get nothing.
// The host's list starts with its one kind of queue, since each kind costs every worker its buffers.
func splitTransports(allowed string) (network, host []string) {
	if allowed == "all" {
		allowed = "^"
	}
	list, denies := strings.CutPrefix(allowed, "^")
	names := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
	allows := func(aliases ...string) bool {
		return denies != slices.ContainsFunc(names, func(name string) bool { return isOneOf(name, aliases...) })
	}
	for _, queue := range []string{"posix", "sysv"} {
		if host == nil && allows(queue, "mm", "sm", "shm") {
			host = []string{queue}
		}
	}
	for _, copier := range []string{"cma", "knem"} {
		if host != nil && allows(copier, "sm", "shm") {
			host = append(host, copier)
		}
	}
	if denies {
		return append([]string{"^mm"}, names...), host
	}
	return slices.DeleteFunc(names, func(name string) bool {
		return isOneOf(name, "posix", "sysv", "xpmem", "mm", "sm", "shm", "cma", "knem", "self")
	}), host
}

// isOneOf ignores the backslash that tells UCX not to expand an alias.
func isOneOf(name string, names ...string) bool {
	return slices.Contains(names, strings.TrimPrefix(name, `\`))
}
