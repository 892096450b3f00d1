package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/launch/hostlist"
	"github.com/rankwire/rankwire/internal/launch/job"
	"github.com/rankwire/rankwire/internal/launch/topology"
)

func mustParse(t *testing.T, line string, environ ...string) *commandLine {
	t.Helper()
	c, err := parse(strings.Fields(line), environ)
	require.NoError(t, err, line)
	return c
}

func TestAnOpenMPICommandLineIsUnderstood(t *testing.T) {
	c := mustParse(t, "--allow-run-as-root -oversubscribe --np=3 -host a:2 -H b --map-by ppr:2:node:PE=4 -x A -x B=1=2 "+
		"-timeout 90 --stdin none -wdir /w one -n 5 : -n 2 -x C=3 -- -two", "A=a")
	assert.Equal(t, job.Spec{
		Programs: []job.Program{
			{Args: []string{"one", "-n", "5"}, Ranks: 3, Dir: "/w", Hosts: []hostlist.Host{{Name: "a", Slots: 2, Counted: true}, {Name: "b", Slots: 1}}},
			{Args: []string{"-two"}, Ranks: 2, Env: []string{"C=3"}},
		},
		Env: []string{"A=a", "B=1=2"}, PerHost: 2, Stdin: job.NoStdin, Timeout: 90 * time.Second, Grace: 2 * time.Second,
		Binding: topology.Policy{Map: topology.Machine, Bind: topology.Core, Width: 4},
	}, c.spec)
	assert.Empty(t, c.warnings)
}

func TestAHydraCommandLineIsUnderstood(t *testing.T) {
	assert.Equal(t, job.Spec{
		Programs: []job.Program{{Args: []string{"app"}, Env: []string{"C=-3"}}},
		Env:      []string{"A=1", "B=2", "RANKWIRE_IF_INCLUDE=ib0"}, HostFile: "hosts", PerHost: 2, Wrap: true, TagOutput: true, Grace: 2 * time.Second,
	}, mustParse(t, "-f hosts -ppn 2 -genv A 1 -genv B=2 -env C -3 -l -iface ib0 app").spec)
}

func TestWhatHasNoEffectGetsOneWarning(t *testing.T) {
	c := mustParse(t, "--mca pml ob1 --mca pml ucx --mca btl openib,self -x UNSET a : b", "RANKWIRE_BLT=shm", "RANKWIRE_RANK=0")
	assert.Equal(t, []string{
		"--mca pml has no counterpart here, and is ignored",
		"--mca btl: there is no openib transport here, so the list is ignored",
		"-x UNSET: no such variable is set",
		"RANKWIRE_BLT is not a setting, and has no effect",
	}, c.warnings)
	assert.Empty(t, c.spec.Env)
}

func TestTransportsOnAnOpenMPICommandLineBecomeOurs(t *testing.T) {
	for flags, want := range map[string]string{
		"--mca btl self,vader,sm,tcp":      "self,shm,cci-tcp",
		"--mca btl uct":                    "ucx",
		"--mca btl ^tcp,openib":            "self,shm",
		"--mca btl ^openib":                "",
		"--mca btl ^vader,tcp,openib,uct":  "",
		"--mca btl self --mca pml ucx":     "",
		"--mca pml ucx --mca btl ^uct":     "",
		"--mca pml ob1 --mca btl tcp,self": "cci-tcp,self",
	} {
		assert.Equal(t, want, job.Getenv(mustParse(t, flags+" app").spec.Env, "RANKWIRE_BTL"), flags)
	}
}

func TestAKeepaliveOnTheCommandLineAlsoAppliesToTheAgents(t *testing.T) {
	assert.Equal(t, time.Hour, mustParse(t, "-x RANKWIRE_KEEPALIVE=1h app").spec.Silence)
}

func TestABadFlagIsNamedWithWhatIsAllowed(t *testing.T) {
	for line, want := range map[string]string{
		"":                                      "no program given",
		"a :":                                   `no program after ":"`,
		"-n":                                    "-n needs N",
		"-n 0 a":                                `-n "0": want a whole number from 1 to 1048576`,
		"-np two a":                             `-np "two": want a whole number`,
		"--dry-run=no a":                        "--dry-run takes no value",
		"- a":                                   "unknown flag -",
		"--btl smh a":                           `--btl "smh": "smh" is not one of`,
		"--btl= a":                              "the value is empty",
		"--mca btl tpc a":                       `"tpc" is not one of self, sm, vader, tcp, uct`,
		"-f one a : --hostfile two b":           "applies to the whole job, and is already one",
		"-N 1 a : -N 2 b":                       "applies to the whole job, and is already 1",
		"--mca btl":                             "--mca needs KEY VALUE",
		"--mca btl_sm_eager_limit big a":        "want a size",
		"-x RANKWIRE_SPIN=soon a":               `RANKWIRE_SPIN="soon": want a duration`,
		"-x =1 a":                               "the variable has no name",
		"--timeout -1s a":                       "want seconds",
		"--stdin all a":                         "want a rank, or none",
		"--map-by dist a":                       "want slot, node, hwthread, core",
		"--map-by socket:frob a":                "perhaps followed by :PE=n",
		"--map-by rankfile a":                   "needs :file=FILE",
		"-N 2 --map-by ppr:1:socket a":          "conflicts",
		"--rank-by socket a":                    "want slot, node, fill or span",
		"--grace soon a":                        "want seconds",
		"-H a,2 a":                              "for a number of slots, write a:2",
		"-membind interleave:0,1 a":             "run the program under numactl",
		"-launcher manual a":                    "--launch-agent takes any other command",
		"--output-filename out a":               "not supported: run sh -c",
		"--merge-stderr-to-stdout a":            "--merge-stderr-to-stdout: not supported: put 2>&1",
		"--app absent":                          "file of programs absent: no such file",
		"--map-by ppr:0:node a":                 "ppr: want a whole number",
		"--map-by core:PE=2 --bind-to socket a": "conflicts",
		"-bind-to gpu a":                        "want none, hwthread, core",
		"-H -oProxyCommand=x a":                 `a name cannot start with "-"`,
		"-H n[1-999999999] a":                   "limit of 65536 hosts",
	} {
		_, err := parse(strings.Fields(line), nil)
		assert.ErrorContains(t, err, want, line)
	}
}

func TestHelpAndVersionNeedNoProgram(t *testing.T) {
	assert.True(t, mustParse(t, "-version").version)
	c := mustParse(t, "-n 2 --help")
	assert.True(t, c.help)
	assert.Regexp(t, `--map-by POLICY +slot, core`, c.usage())
}
