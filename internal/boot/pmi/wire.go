// Package pmi speaks PMI-1, the start-up protocol of rankrun, Hydra and Slurm's pmi2 plugin.
//
// A rank inherits a socket, sends one line such as "cmd=get kvsname=job key=k" and reads
// one line in reply. The launcher keeps a table of keys and runs barriers.
package pmi

import (
	"strings"
)

// Limits that every PMI-1 server allows.
const (
	maxLine  = 1024
	maxName  = 256
	maxKey   = 64
	maxValue = 1024
)

// MaxLine bounds a line that is read. It is above what is written, because MPICH
// adds a full-sized value to the rest of its line.
const MaxLine = 4 * maxLine

// message holds the name=value pairs of one line.
type message map[string]string

func parse(line string) message {
	m := message{}
	for field := range strings.FieldsSeq(line) {
		name, value, _ := strings.Cut(field, "=")
		m[name] = value
	}
	return m
}

// failed reports whether a reply carries an error. Some replies omit rc on success.
func (m message) failed() bool { return m["rc"] != "" && m["rc"] != "0" }
