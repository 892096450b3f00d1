// Package settings reads the RANKWIRE_* variables, which reach a rank under any launcher.
package settings

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rankwire/rankwire/internal/rank/coll/algo"
)

const prefix = "RANKWIRE_"

// Settings holds every setting. Where a zero is not a legal value, it leaves the
// choice to the component concerned.
type Settings struct {
	BTL              []string
	Encrypt          bool
	ShmEagerLimit    int
	ShmRDMA          bool
	IfInclude        []string
	IfExclude        []string
	CCIEagerLimit    int
	Keepalive        time.Duration
	UCXLibrary       string
	PMIxLibrary      string
	InitTimeout      time.Duration
	Rendezvous       string
	UnexpectedBudget int
	Spin             time.Duration
	Stall            time.Duration // 0 for no reports
	Check, Stats     bool
	Trace            string
	Coll             algo.Forced
}

// variable ties a name, less the prefix, to its field.
type variable struct {
	name string
	value
}

func (s *Settings) variables() []variable {
	return []variable{
		{"BTL", listOf(&s.BTL, "self", "shm", "ucx", "cci-tcp", "cci-sock")},
		{"ENCRYPT", boolean(&s.Encrypt)},
		{"SHM_EAGER_LIMIT", size(&s.ShmEagerLimit, 1, 1<<20)},
		{"SHM_RDMA", boolean(&s.ShmRDMA)},
		{"IF_INCLUDE", words(&s.IfInclude)},
		{"IF_EXCLUDE", words(&s.IfExclude)},
		{"CCI_EAGER_LIMIT", size(&s.CCIEagerLimit, 1, 16<<20)},
		{"KEEPALIVE", duration(&s.Keepalive, 100*time.Millisecond, 24*time.Hour)},
		{"UCX_LIBRARY", verbatim(&s.UCXLibrary)},
		{"PMIX_LIBRARY", verbatim(&s.PMIxLibrary)},
		{"INIT_TIMEOUT", duration(&s.InitTimeout, time.Millisecond, 7*24*time.Hour)},
		{"RENDEZVOUS", oneOf(&s.Rendezvous, "auto", "get", "put", "shared", "fragments", "bypass")},
		{"UNEXPECTED_BUDGET", size(&s.UnexpectedBudget, 0, 1<<40)},
		{"SPIN", duration(&s.Spin, 0, time.Minute)},
		{"STALL", duration(&s.Stall, 0, 24*time.Hour)},
		{"CHECK", boolean(&s.Check)},
		{"STATS", boolean(&s.Stats)},
		{"TRACE", verbatim(&s.Trace)},
		{"COLL", algorithms(&s.Coll)},
	}
}

// identity lists the variables that tell a rank who it is, and in which job. Their values are never shown.
func identity() []string {
	return []string{"RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE", "COORDINATOR", "SECRET", "SECRET_FILE"}
}

// DefaultSpin is for a rank whose CPU time is not rationed.
const DefaultSpin = 200 * time.Microsecond

// Load reads the settings through getenv. An empty variable counts as unset.
func Load(getenv func(string) string) (Settings, error) {
	s := Settings{ShmRDMA: true, Rendezvous: "auto", UnexpectedBudget: 64 << 20, Spin: DefaultSpin}
	s.Keepalive, s.InitTimeout, s.Stall = 2*time.Minute, 5*time.Minute, unset
	for _, v := range s.variables() {
		text := strings.TrimSpace(getenv(prefix + v.name))
		if text == "" {
			continue
		}
		if err := v.parse(text); err != nil {
			return Settings{}, fmt.Errorf("%s%s=%q: %w", prefix, v.name, text, err)
		}
	}
	if i := slices.IndexFunc(s.BTL, s.Forbids); i >= 0 {
		return Settings{}, fmt.Errorf("%[1]sENCRYPT is on, and %[2]s, which %[1]sBTL names, cannot encrypt: use cci-tcp", prefix, s.BTL[i])
	}
	switch {
	case s.Stall == unset && s.Check:
		s.Stall = 2 * time.Second
	case s.Stall == unset:
		s.Stall = 30 * time.Second
	}
	return s, nil
}

// Forbids reports whether a transport would carry in the clear what is to be encrypted.
func (s Settings) Forbids(transport string) bool {
	return s.Encrypt && !slices.Contains([]string{"self", "shm", "cci-tcp"}, transport)
}

// unset marks a setting whose default depends on another.
const unset = -1

// All yields each setting's name and value. An empty value leaves the choice to a component.
func (s Settings) All(yield func(name, value string) bool) {
	for _, v := range s.variables() {
		if !yield(prefix+v.name, v.show()) {
			return
		}
	}
}

// Names returns the name of every setting.
func Names() []string {
	var names []string
	for _, v := range new(Settings).variables() {
		names = append(names, prefix+v.name)
	}
	return names
}

// Unknown returns the RANKWIRE_* names in environ that mean nothing: likely typos.
func Unknown(environ []string) []string {
	var unknown []string
	known := Names()
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		short, ours := strings.CutPrefix(name, prefix)
		if ours && !slices.Contains(known, name) && !slices.Contains(identity(), short) {
			unknown = append(unknown, name)
		}
	}
	return unknown
}
