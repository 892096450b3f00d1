package job

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/launch/hostlist"
)

func on(t *testing.T, ranks int, list string) Program {
	t.Helper()
	if list == "" {
		return Program{Ranks: ranks}
	}
	hosts, err := hostlist.Parse(list)
	require.NoError(t, err)
	return Program{Ranks: ranks, Hosts: hosts}
}

func TestPlacement(t *testing.T) {
	file := filepath.Join(t.TempDir(), "hosts")
	require.NoError(t, os.WriteFile(file, []byte("a slots=2 max_slots=3\nb slots=1 max_slots=2\n"), 0o600))
	site := Site{
		Default: []hostlist.Host{{Name: "here", Slots: 2}},
		IsLocal: func(name string) bool { return name == "here" || name == "localhost" },
	}
	for _, c := range []struct {
		name     string
		spec     Spec
		programs []Program
		want     string
	}{
		{"a rank for each CPU", Spec{}, []Program{{}}, "here here"},
		{"a rank for each slot", Spec{}, []Program{on(t, 0, "a:2,b")}, "a a b"},
		{"slots fill in order", Spec{}, []Program{on(t, 3, "a:2,b:2,c")}, "a a b"},
		{"extra ranks spread evenly", Spec{}, []Program{on(t, 7, "a:2,b:2")}, "a a a a b b b"},
		{"Hydra starts again", Spec{Wrap: true}, []Program{on(t, 7, "a:2,b:2")}, "a a b b a a b"},
		{"by node skips full hosts", Spec{ByHost: true}, []Program{on(t, 5, "a:1,b:3")}, "a b b b a"},
		{"per host overrides slots", Spec{PerHost: 2}, []Program{on(t, 0, "a,b:8")}, "a a b b"},
		{"per host is a limit", Spec{PerHost: 2}, []Program{on(t, 5, "a,b")}, "5 ranks do not fit: 2 on each of 2 hosts makes 4"},
		{"Hydra's per host is not", Spec{PerHost: 2, Wrap: true}, []Program{on(t, 5, "a,b")}, "a a b b a"},
		{"up to max_slots", Spec{HostFile: file}, []Program{{Ranks: 5}}, "a a a b b"},
		{"past max_slots", Spec{HostFile: file}, []Program{{Ranks: 4}, {Ranks: 2}}, "6 ranks do not fit: max_slots allows 5"},
		{"per host past max_slots", Spec{HostFile: file, PerHost: 3}, []Program{{}}, "6 ranks do not fit: max_slots allows 5"},
		{"names choose from the file", Spec{HostFile: file}, []Program{on(t, 0, "a")}, "a a"},
		{"a name outside the file", Spec{HostFile: file}, []Program{on(t, 0, "c")}, "host c is not in the host file " + file},
		{"programs share slots", Spec{}, []Program{on(t, 1, "a:2,b:2"), {Ranks: 2}, {}}, "a a b b"},
		{"programs alternate by node", Spec{ByHost: true}, []Program{on(t, 1, "a:2,b:2"), {Ranks: 3}}, "a b a b"},
		{"programs have their own hosts", Spec{}, []Program{on(t, 1, "a"), on(t, 2, "b")}, "a b b"},
		{"this host has many names", Spec{}, []Program{on(t, 0, "localhost,a,here")}, "localhost localhost a"},
		{"too many ranks", Spec{PerHost: MaxRanks}, []Program{on(t, 0, "a,b")}, "2097152 ranks are more than the limit of 1048576"},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.spec.Programs = c.programs
			p, err := c.spec.Place(site)
			if err != nil {
				assert.EqualError(t, err, c.want)
				return
			}
			var names []string
			for _, host := range p.Host {
				names = append(names, p.Hosts[host].Name)
			}
			assert.Equal(t, c.want, strings.Join(names, " "))
		})
	}
}
