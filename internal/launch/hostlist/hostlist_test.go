package hostlist

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func describe(hosts []Host) string {
	var words []string
	for _, h := range hosts {
		words = append(words, strings.TrimSuffix(fmt.Sprintf("%s=%d/%d", h.Name, h.Slots, h.MaxSlots), "/0"))
	}
	return strings.Join(words, " ")
}

func save(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "hosts")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestHostFilesAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"a\nb:4\n":                             "a=1 b=4",
		"a slots=4 max_slots=8\nb max-slots=2": "a=4/8 b=2/2",
		"a\nb\nA\na:2":                         "a=1 b=1 A=1 a=2",
		"a port=2222\nb:2 ifhn=ib0 user=me\nc count=3 slots-max=4": "a=1 me@b=2 c=3/4",
		"a 2 all.q@a UNDEFINED\nb 3 all.q@b 0,0:0,1\nc 1 q":        "a=2 b=3 c=1",
		"me@a:2\nyou@a\nme@corp.example@b":                         "me@a=2 you@a=1 me@corp.example@b=1",
		"10.0.0.1:2\nfd00::1\n[fd00::2]:3\nfd00:: slots=2":         "10.0.0.1=2 fd00::1=1 fd00::2=3 fd00::=2",
		"# rack\n\n  a\tslots=2  # new\n \t\nb#old":                "a=2 b=1",
		"\ufeffa:2\r\nb\r\n":                                       "a=2 b=1",
		"a:2\rb\r":                                                 "a=2 b=1",
		"\xff\xfea\x00:\x002\x00\r\x00\n\x00":                      "a=2",
		"a SLOTS = 2\nb: 3\nc : 4\nd\u00a0slots= 5":                "a=2 b=3 c=4 d=5",
		"n[08-10]:2, m":                                            "n08=2 n09=2 n10=2 m=1",
	} {
		hosts, err := ReadFile(save(t, text))
		assert.NoError(t, err, text)
		assert.Equal(t, want, describe(hosts), text)
	}
}

func TestABadLineIsNamedWithItsCause(t *testing.T) {
	for line, want := range map[string]string{
		"b:x":                   `"b:x": want a number of slots`,
		"b:":                    `"b:": want a number of slots`,
		"b slots=0":             `"slots=0": want a number of slots`,
		"b slots=99999999999":   `"slots=99999999999": want a number of slots`,
		"b slot=2":              `"slot=2" after host "b": want slots=N or max_slots=N`,
		"b,2":                   `"2" after a comma would be a host; for a number of slots, write b:2`,
		"b, 2, c, 4":            `"2" after a comma would be a host`,
		"b port=x":              `"port=x": want a port`,
		"^a":                    `"^a": Open MPI's "^" and "+" are not supported`,
		"b user=-oX":            `host "-oX@b": a name cannot start with "-"`,
		"b 4":                   `"4" after host "b"`,
		"b:2 slots=3":           `"slots=3": the number is given twice`,
		"b slots=4 max_slots=2": "slots=4 is more than max_slots=2",
		"a max_slots=1":         "a now has 2 slots, more than its max_slots=1",
		"slots=2":               `host "slots=2": want [USER@]NAME`,
		":2":                    `host "": want [USER@]NAME`,
		"-oProxyCommand=x":      `host "-oProxyCommand=x": a name cannot start with "-"`,
		"me@-b":                 `host "me@-b": a name cannot start with "-"`,
		"b;id":                  `host "b;id": want [USER@]NAME`,
		"fe80::1%$(id)":         `host "fe80::1%$(id)": want [USER@]NAME`,
		"n[1-":                  `host "n[1-": "[" is not closed`,
		"n[3-1]":                `host "n[3-1]": "3-1" is not a number or a rising range`,
		"n[1-999999999]":        `host "n[1-999999999]": the list has more than the limit of 65536 hosts`,
		"r[1-999]n[1-999]":      `host "r[1-999]n[1-999]": the list has more than the limit`,
	} {
		path := save(t, "a\r\n\r\n"+line)
		_, err := ReadFile(path)
		assert.ErrorContains(t, err, path+":3: "+want)
	}
}

func TestAFileWithoutHostsIsRefused(t *testing.T) {
	_, err := ReadFile(save(t, "# none yet\n"))
	assert.ErrorContains(t, err, "names no host")
	_, err = ReadFile("absent")
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestAllocationsGiveHostsAndCounts(t *testing.T) {
	read := func(env map[string]string) (Allocation, error) {
		return FromEnv(func(name string) string { return env[name] })
	}
	a, err := read(map[string]string{"SLURM_JOB_NODELIST": "n[001-003,07],gpu5", "SLURM_TASKS_PER_NODE": "2(x3),1,4"})
	require.NoError(t, err)
	assert.True(t, a.Slurm)
	assert.Equal(t, "n001=2 n002=2 n003=2 n07=1 gpu5=4", describe(a.Hosts))

	for name, value := range map[string]string{
		"PBS_NODEFILE": save(t, "a:2\nb\n"), "LSB_MCPU_HOSTS": "a 2 b 1 ", "PE_HOSTFILE": save(t, "a 2 all.q@a UNDEFINED\nb 1 all.q@b <NULL>\n"),
	} {
		a, err = read(map[string]string{name: value})
		require.NoError(t, err)
		assert.False(t, a.Slurm)
		assert.Equal(t, "a=2 b=1", describe(a.Hosts), name)
	}
	_, err = read(map[string]string{"LSB_MCPU_HOSTS": "a 2 b"})
	assert.EqualError(t, err, `LSB_MCPU_HOSTS: host "b" is not followed by its number of slots`)

	a, err = read(map[string]string{
		"SLURM_JOB_NODELIST": "a,b", "SLURM_JOB_CPUS_PER_NODE": "8,4", "SLURM_CPUS_PER_TASK": "2", "SLURM_STEP_NODELIST": "a", "SLURM_TASKS_PER_NODE": "1",
	})
	require.NoError(t, err)
	assert.Equal(t, "a=4 b=2", describe(a.Hosts), "inside a step on one of the nodes")

	for counts, want := range map[string]string{
		"2": "1 counts for the 2 hosts", "1(x999999999)": "more counts than the 2 hosts", "2(x2": "not of the form", "x": "want a number",
	} {
		_, err = read(map[string]string{"SLURM_NODELIST": "a,b", "SLURM_TASKS_PER_NODE": counts})
		assert.ErrorContains(t, err, want)
	}
}

func FuzzNoNameLooksLikeAnOptionOrShellSyntax(f *testing.F) {
	for _, seed := range []string{"a:2,b", "u@[::1]:2", "r[1-2]n[01,03] slots = 2", ",:", "-a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		hosts, _ := Parse(text)
		for _, h := range hosts {
			require.Regexp(t, `^[\w.:@][-\w.:@%]*$`, h.Name)
			require.Positive(t, h.Slots)
		}
	})
}
