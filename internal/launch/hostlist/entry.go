package hostlist

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// parseEntry reads a host, or a pattern for several, and what is said about it.
func parseEntry(words []string) (Host, error) {
	if isGridEngine(words) {
		return parseGridEngine(words), nil
	}
	if words[0][0] == '^' || words[0][0] == '+' {
		return Host{}, fmt.Errorf(`%.80q: Open MPI's "^" and "+" are not supported: name the hosts to use`, words[0])
	}
	// "host: 4" and "host : 4" are "host:4".
	for len(words) > 1 && (strings.HasPrefix(words[1], ":") || strings.HasSuffix(words[0], ":") && !isAddress(words[0])) {
		words = append([]string{words[0] + words[1]}, words[2:]...)
	}
	name, slots, counted := cutSlots(words[0])
	h := Host{Name: name}
	if counted {
		if err := h.setSlots(slots); err != nil {
			return h, fmt.Errorf("%.80q: %w after the colon", words[0], err)
		}
	}
	for _, word := range words[1:] {
		key, value, _ := strings.Cut(word, "=")
		if err := h.set(strings.ReplaceAll(strings.ToLower(key), "-", "_"), value); errors.Is(err, errNoSuchKey) {
			return h, fmt.Errorf("%.80q after host %.80q: %w", word, name, err)
		} else if err != nil {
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

var (
	errNoSuchKey = errors.New("want slots=N or max_slots=N, port=N, user=NAME or ifhn=INTERFACE")
	errTwice     = errors.New("the number is given twice")
)

func (h *Host) set(key, value string) (err error) {
	switch key {
	case "slots", "count", "cpu":
		return h.setSlots(value)
	case "max_slots", "slots_max", "max_count", "count_max", "max_cpu", "cpu_max":
		if h.MaxSlots != 0 {
			return errTwice
		}
		h.MaxSlots, err = count(value)
	case "port":
		if h.Port, err = strconv.Atoi(value); err != nil || h.Port < 1 || h.Port > 65535 {
			return errors.New("want a port from 1 to 65535")
		}
	case "user", "username", "user_name":
		if strings.Contains(h.Name, "@") {
			return errors.New("the user is given twice")
		}
		h.Name = value + "@" + h.Name
	case "ifhn":
		if h.Interface = value; value == "" {
			return errors.New("want the name or address of an interface")
		}
	case "binding":
		h.Unheeded = "binding= in a host file is ignored: use -bind-to, or --rankfile for hosts that differ"
	default:
		return errNoSuchKey
	}
	return err
}

func (h *Host) setSlots(value string) (err error) {
	switch {
	case h.Slots != 0:
		return errTwice
	case value == "*" || strings.EqualFold(value, "auto"):
		h.Slots, h.Auto = 1, true
	default:
		h.Slots, err = count(value)
	}
	return err
}

// isGridEngine reports a line of the form HOST SLOTS QUEUE [CPUS].
func isGridEngine(words []string) bool {
	return (len(words) == 3 || len(words) == 4) && isCount(words[1]) && !strings.ContainsAny(words[0]+words[2], ":,=")
}

func parseGridEngine(words []string) Host {
	h := Host{Name: words[0], Counted: true}
	h.Slots, _ = count(words[1])
	if len(words) == 4 && strings.Contains(words[3], ",") {
		h.Unheeded = "the cores that Grid Engine suggests are ignored: use --bind-to or --rankfile"
	}
	return h
}

func isCount(text string) bool {
	_, err := count(text)
	return err == nil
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
