// Package hostlist reads lists of hosts: from flags, files and batch schedulers.
package hostlist

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on a list.
const (
	MaxHosts    = 1 << 16
	MaxSlots    = 1 << 20 // on one host, and so the most ranks in a job
	maxFileSize = 32 << 20
	maxName     = 255
)

// Host is a place for ranks.
type Host struct {
	Name     string // as ssh takes it: perhaps with "user@"
	Slots    int
	MaxSlots int  // 0 for no limit
	Counted  bool // Slots was stated, or the host was repeated
}

// list gathers hosts in order of first mention. Repeats add up.
type list struct {
	hosts []Host
	index map[string]int
}

// Key is the same for two spellings of one name. Case matters only in the user's part.
func Key(name string) string {
	at := strings.LastIndex(name, "@") + 1
	return name[:at] + strings.ToLower(name[at:])
}

func (l *list) add(h Host) error {
	i, ok := l.index[Key(h.Name)]
	if !ok {
		if len(l.hosts) == MaxHosts {
			return errTooMany
		}
		if l.index == nil {
			l.index = map[string]int{}
		}
		l.index[Key(h.Name)] = len(l.hosts)
		l.hosts = append(l.hosts, h)
		return nil
	}
	first := &l.hosts[i]
	first.Slots += h.Slots
	first.Counted = true
	if first.MaxSlots += h.MaxSlots; first.MaxSlots > 0 && first.Slots > first.MaxSlots {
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
		return nil, errors.New("names no host")
	}
	return l.hosts, nil
}

// ReadFile reads a host file in the format of Open MPI, Hydra or PBS.
func ReadFile(path string) ([]Host, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("host file %s: %w", path, errors.Unwrap(err))
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("host file: %w", err)
	}
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("%s: longer than the limit of %d MiB for a host file", path, maxFileSize>>20)
	}
	var l list
	number, budget := 0, MaxSlots
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))) {
		number++
		line, _, _ = strings.Cut(line, "#")
		if err := l.addLine(line, &budget); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, number, err)
		}
	}
	if l.hosts == nil {
		return nil, fmt.Errorf("%s: the host file names no host", path)
	}
	return l.hosts, nil
}

// addLine reads entries between commas. budget counts down the names that may still be
// mentioned, repeats included, which bounds the work.
func (l *list) addLine(line string, budget *int) error {
	for _, entry := range splitList(line) {
		// Blanks around "=" mean nothing.
		entry = strings.NewReplacer(" = ", "=", " =", "=", "= ", "=").Replace(strings.Join(strings.Fields(entry), " "))
		if entry == "" {
			continue
		}
		h, err := parseEntry(strings.Fields(entry))
		if err != nil {
			return err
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

func parseEntry(words []string) (Host, error) {
	// "host: 4" and "host : 4" are "host:4".
	for len(words) > 1 && (strings.HasPrefix(words[1], ":") || strings.HasSuffix(words[0], ":") && !isAddress(words[0])) {
		words = append([]string{words[0] + words[1]}, words[2:]...)
	}
	name, slots, counted := cutSlots(words[0])
	h := Host{Name: name}
	var err error
	if counted {
		if h.Slots, err = count(slots); err != nil {
			return h, fmt.Errorf("%.80q: %w after the colon", words[0], err)
		}
	}
	for _, word := range words[1:] {
		key, value, _ := strings.Cut(word, "=")
		var field *int
		switch strings.ToLower(key) {
		case "slots":
			field = &h.Slots
		case "max_slots", "max-slots":
			field = &h.MaxSlots
		default:
			return h, fmt.Errorf("%.80q after host %.80q: want slots=N or max_slots=N", word, name)
		}
		if *field != 0 {
			return h, fmt.Errorf("%.80q: the number is given twice", word)
		}
		if *field, err = count(value); err != nil {
			return h, fmt.Errorf("%.80q: %w", word, err)
		}
	}
	h.Counted = h.Slots+h.MaxSlots > 0
	if h.Slots == 0 {
		h.Slots = max(h.MaxSlots, 1)
	}
	if h.MaxSlots > 0 && h.Slots > h.MaxSlots {
		return h, fmt.Errorf("slots=%d is more than max_slots=%d", h.Slots, h.MaxSlots)
	}
	return h, nil
}

// cutSlots splits "host:4". An IPv6 address needs brackets to take a count: "[::1]:4".
func cutSlots(word string) (name, slots string, counted bool) {
	at := strings.LastIndex(word, "@") + 1
	user, host := word[:at], word[at:]
	if isAddress(host) {
		return word, "", false
	}
	if address, rest, ok := strings.Cut(host, "]"); ok && strings.HasPrefix(address, "[") && isAddress(address[1:]) {
		if slots, counted = strings.CutPrefix(rest, ":"); counted || rest == "" {
			return user + address[1:], slots, counted
		}
	}
	host, slots, counted = strings.Cut(host, ":")
	return user + host, slots, counted
}

func isAddress(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil
}

func count(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > MaxSlots {
		return 0, fmt.Errorf("want a number of slots from 1 to %d", MaxSlots)
	}
	return n, nil
}

// checkName refuses what ssh would take for an option, or a shell for anything but a word.
func checkName(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
	at := strings.LastIndex(name, "@") + 1
	user, host := name[:at], name[at:]
	extra := ""
	if isAddress(host) {
		extra = ":%"
	}
	switch {
	case strings.HasPrefix(name, "-") || strings.HasPrefix(host, "-"):
		return fmt.Errorf(`host %.80q: a name cannot start with "-"`, name)
	case len(name) > maxName:
		return fmt.Errorf("host %.80q: a name has at most %d characters", name, maxName)
	case host == "" || user == "@" || strings.Trim(user, allowed+"@") != "" || strings.Trim(host, allowed+extra) != "":
		return fmt.Errorf(`host %.80q: want [USER@]NAME, of letters, digits and "-_.", or an IP address`, name)
	}
	return nil
}
