// Package hostlist reads lists of hosts: from flags, files and batch schedulers.
package hostlist

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// Limits on a list.
const (
	MaxHosts    = 1 << 16
	MaxSlots    = 1 << 20 // on one host, and so the most ranks in a job
	maxFileSize = 32 << 20
	maxName     = 255
)

// Host is one mention of a place for ranks. A list may mention it again.
type Host struct {
	Name     string // as ssh takes it: perhaps with "user@"
	Slots    int
	MaxSlots int  // 0 for no limit
	Counted  bool // Slots was stated, or the host was repeated
	Auto     bool // it has a slot for each core

	Port      int    // for ssh; 0 for the default
	Interface string // for messages: its name or address
	Unheeded  string // a warning about the rest of the entry
}

// Add takes in a further mention of the host.
func (h *Host) Add(again Host) error {
	if h.Port != 0 && again.Port != 0 && h.Port != again.Port {
		return fmt.Errorf("%s has the ports %d and %d: give each a name of its own in ssh's configuration", h.Name, h.Port, again.Port)
	}
	h.Slots, h.MaxSlots, h.Counted, h.Auto = h.Slots+again.Slots, h.MaxSlots+again.MaxSlots, true, h.Auto || again.Auto
	h.Port, h.Interface = cmp.Or(h.Port, again.Port), cmp.Or(h.Interface, again.Interface)
	return nil
}

// ErrNoHost is for a list or a file that is empty.
var ErrNoHost = errors.New("names no host")

// list gathers mentions in order, and checks what those of each host add up to.
type list struct {
	hosts  []Host
	totals map[string]*Host
}

// Key is the same for two spellings of one name. Case matters only in the user's part.
func Key(name string) string {
	at := strings.LastIndex(name, "@") + 1
	return name[:at] + strings.ToLower(name[at:])
}

func (l *list) add(h Host) error {
	l.hosts = append(l.hosts, h)
	first, ok := l.totals[Key(h.Name)]
	if !ok {
		if len(l.totals) == MaxHosts {
			return errTooMany
		}
		if l.totals == nil {
			l.totals = map[string]*Host{}
		}
		l.totals[Key(h.Name)] = &h
		return nil
	}
	if err := first.Add(h); err != nil {
		return err
	}
	if first.MaxSlots > 0 && first.Slots > first.MaxSlots {
		return fmt.Errorf("%s now has %d slots, more than its max_slots=%d", h.Name, first.Slots, first.MaxSlots)
	}
	if first.Slots > MaxSlots {
		return fmt.Errorf("%s has more than the limit of %d slots", h.Name, MaxSlots)
	}
	return nil
}

// Parse reads a list such as "a:2,b,n[1-4]:8".
func Parse(text string) ([]Host, error) {
	var l list
	budget := MaxHosts
	if err := l.addLine(text, &budget); err != nil {
		return nil, err
	}
	if l.hosts == nil {
		return nil, ErrNoHost
	}
	return l.hosts, nil
}

// ReadFile reads a host file in the format of Open MPI, Hydra, PBS or Grid Engine.
func ReadFile(path string) ([]Host, error) {
	var l list
	budget := MaxSlots
	if err := ReadLines("host file", path, func(line string) error { return l.addLine(line, &budget) }); err != nil {
		return nil, err
	}
	if l.hosts == nil {
		return nil, fmt.Errorf("%s: the host file %w", path, ErrNoHost)
	}
	return l.hosts, nil
}

// addLine reads entries between commas. budget counts down the names that may still be
// mentioned, repeats included, which bounds the work.
func (l *list) addLine(line string, budget *int) error {
	entries := splitList(line)
	if isGridEngine(strings.Fields(line)) {
		entries = []string{line} // its last column may have commas
	}
	previous := ""
	for _, entry := range entries {
		// Blanks around "=" mean nothing.
		entry = strings.NewReplacer(" = ", "=", " =", "=", "= ", "=").Replace(strings.Join(strings.Fields(entry), " "))
		if entry == "" {
			continue
		}
		h, err := parseEntry(strings.Fields(entry))
		if err != nil {
			return err
		}
		if !isCount(h.Name) {
			previous = h.Name
		} else if previous != "" {
			return fmt.Errorf("%q after a comma would be a host; for a number of slots, write %s:%[1]s", h.Name, previous)
		}
		names, err := expand(h.Name)
		if err != nil {
			return err
		}
		if *budget -= len(names); *budget < 0 {
			return errTooMany
		}
		for _, h.Name = range names {
			if err := l.add(h); err != nil {
				return err
			}
		}
	}
	return nil
}
