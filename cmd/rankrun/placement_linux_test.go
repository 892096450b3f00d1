package main

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/rankwire/rankwire/internal/boot/oob"
	"github.com/rankwire/rankwire/internal/launch/topology"
)

// eightCores has the CPUs 0-15: two sockets, each of two NUMA nodes, each of two cores.
const eightCores = "HWLOC_SYNTHETIC=package:2 numa:2 l2:1 core:2 pu:2"

// A placement is flags, perhaps after variables, and what they give: each rank's host and CPUs.
// ci/51-hydra.sh checks that the real mpirun and mpiexec give the same.
type placement struct{ line, want string }

const twoHosts = "-H a:4,b:4 "

func openMPIPlacements() []placement {
	return []placement{
		{"-H a:8,b:8 --map-by slot:PE=4", "a:0-7 a:8-15 b:0-7 b:8-15"},
		{"-H a:8,b:8 --map-by slot:PE=4 -n 4", "a:0-7 a:8-15 b:0-7 b:8-15"},
		{"-H a:2,b:2 --map-by slot:PE=2", "a:0-3 a:4-7 b:0-3 b:4-7"},
		{"-H a:4,b:4 --map-by slot:PE=2 -n 4", "a:0-3 a:4-7 a:8-11 a:12-15"},
		{"-H a:8,b:8 --map-by node:PE=4", "a:0-7 b:0-7 a:8-15 b:8-15"},
		{"-H a:8,b:8 --map-by slot:PE=3", "a:0-5 a:8-13 b:0-5 b:8-13"},
		{"-H a:8,b:8 --map-by socket:PE=3", "a:0-5 a:8-13 b:0-5 b:8-13"},
		{"-H a:8,b:8 --cpus-per-proc 4", "a:0-7 a:8-15 b:0-7 b:8-15"},
		{twoHosts + "--map-by socket -n 6", "a:0-7 a:0-7 a:8-15 a:8-15 b:0-7 b:8-15"},
		{twoHosts + "--map-by package --bind-to core -n 4", "a:0-1 a:2-3 a:8-9 a:10-11"},
		{twoHosts + "--map-by socket --bind-to core --rank-by slot -n 4", "a:0-1 a:8-9 a:2-3 a:10-11"},
		{twoHosts + "--map-by socket --bind-to core --rank-by fill -n 3", "a:0-1 a:2-3 a:8-9"},
		{twoHosts + "--map-by socket --bind-to core --rank-by node -n 6", "a:0-1 b:0-1 a:8-9 b:8-9 a:2-3 a:10-11"},
		{twoHosts + "--map-by socket --bind-to core --rank-by span", "a:0-1 a:8-9 b:0-1 b:8-9 a:2-3 a:10-11 b:2-3 b:10-11"},
		{twoHosts + "--map-by socket:span --bind-to core -n 6", "a:0-1 a:8-9 b:0-1 b:8-9 a:2-3 a:10-11"},
		{"-H a:1,b:8 --map-by socket:span -n 4", "a:0-7 b:0-7 b:8-15 b:0-7"},
		{twoHosts + "--map-by socket --bind-to numa -n 4", "a:0-3 a:0-3 a:8-11 a:8-11"},
		{twoHosts + "--map-by numa -n 5", "a:0-3 a:4-7 a:8-11 a:12-15 b:0-3"},
		{twoHosts + "--map-by L2 -n 2", "a:0-3 a:4-7"},
		{twoHosts + "--map-by core -n 5", "a:0-1 a:2-3 a:4-5 a:6-7 b:0-1"},
		{twoHosts + "--map-by hwthread -n 3", "a:0 a:1 a:2"},
		{twoHosts + "--map-by slot --bind-to socket -n 3", "a:0-7 a:0-7 a:0-7"},
		{twoHosts + "--map-by node --bind-to core -n 3", "a:0-1 b:0-1 a:2-3"},
		{twoHosts + "--map-by node --rank-by slot -n 5", "a a a b b"},
		{twoHosts + "--rank-by node -n 6", "a b a b a a"},
		{twoHosts + "--bind-to numa -n 3", "a:0-3 a:4-7 a:8-11"},
		{twoHosts + "--bind-to socket -n 3", "a:0-7 a:0-7 a:8-15"},
		{twoHosts + "--use-hwthread-cpus --bind-to hwthread -n 3", "a:0 a:1 a:2"},
		{twoHosts + "--use-hwthread-cpus --bind-to core -n 3", "a:0-1 a:2-3 a:4-5"},
		{twoHosts + "--use-hwthread-cpus --map-by slot:PE=3 -n 4", "a:0-2 a:3-5 a:8-10 a:11-13"},
		{twoHosts + "--map-by ppr:2:socket", "a:0-7 a:0-7 a:8-15 a:8-15 b:0-7 b:0-7 b:8-15 b:8-15"},
		{twoHosts + "--map-by ppr:2:socket -n 6 --bind-to core", "a:0-1 a:2-3 a:8-9 a:10-11 b:0-1 b:2-3"},
		{twoHosts + "--map-by ppr:2:socket --rank-by span", "a:0-7 a:8-15 b:0-7 b:8-15 a:0-7 a:8-15 b:0-7 b:8-15"},
		{twoHosts + "--map-by ppr:1:socket:PE=3 --rank-by node", "a:0-5 b:0-5 a:8-13 b:8-13"},
		{twoHosts + "--npersocket 1", "a:0-7 a:8-15 b:0-7 b:8-15"},
		{twoHosts + "-N 2 --bind-to socket", "a:0-7 a:0-7 b:0-7 b:0-7"},
		{twoHosts + "--map-by pe-list=1,3,4:ordered -n 3", "a:2-3 a:6-7 a:8-9"},
		{twoHosts + "--cpu-list 1,3 -n 2", "a:2-3,6-7 a:2-3,6-7"},
		{twoHosts + "--map-by rankfile:file=ranks", "b:8-11 a:0-7 b:2-3,6-7"},
		{twoHosts + "--map-by socket --bind-to core -n 1 true : -n 3", "a:0-1 a:2-3 a:4-5 a:8-9"},
		{twoHosts + "--rank-by node -n 5 true : -n 3", "a b a a a b b b"},
		{"-H a,b,a,b", "a a b b"},
		{"-H a,b,a,b --map-by seq", "a b a b"},
		{"-H a:*,b", "a a a a a a a a b"},
		{"--hostfile ported", "a a b"},
		{"PRTE_MCA_prte_default_hostfile=ported --map-by node", "a b a"},
		{"PRTE_MCA_rmaps_default_mapping_policy=node " + twoHosts + "-n 3", "a b a"},
		{"PRTE_MCA_rmaps_default_mapping_policy=node " + twoHosts + "-n 3 --map-by slot", "a a a"},
		{twoHosts + "--prtemca hwloc_default_binding_policy core -n 2", "a:0-1 a:2-3"},
	}
}

func hydraPlacements() []placement {
	return []placement{
		{"-hosts a,b,a,b", "a b a b"},
		{"-hosts a:2,b,a -n 7", "a a b a a a b"},
		{"-hosts a,b,a -ppn 2", "a a b b a a"},
		{"-hosts a,a,b -ppn 2 -n 6", "a a b b a a"},
		{"-hosts a:2,b:2 -n 5 true : -n 2", "a a b b a a b"},
		{"-f repeated -n 5", "a a b a a"},
		{"HYDRA_HOST_FILE=repeated -n 7", "a a b a a a b"},
		{"HYDRA_HOST_FILE=repeated -hosts c,a", "c a"},
		{"-hosts a:3 -bind-to core", "a:0-1 a:2-3 a:4-5"},
		{"-hosts a:3 -bind-to socket", "a:0-7 a:8-15 a:0-7"},
		{"-hosts a:5 -bind-to numa", "a:0-3 a:4-7 a:8-11 a:12-15 a:0-3"},
		{"-hosts a:4 -bind-to core:3", "a:0-5 a:6-11 a:0-1,12-15 a:2-7"},
		{"-hosts a:3 -bind-to hwthread", "a:0 a:1 a:2"},
		{"-hosts a:3 -bind-to rr", "a:0 a:1 a:2"},
		{"-hosts a:3 -bind-to core -map-by socket", "a:0-1 a:8-9 a:2-3"},
		{"-hosts a:3 -bind-to socket -map-by core", "a:0-7 a:0-7 a:0-7"},
		{"-hosts a:6 -bind-to core -map-by core:2", "a:0-1 a:4-5 a:8-9 a:12-13 a:2-3 a:6-7"},
		{"-hosts a:5 -bind-to core:2 -map-by socket", "a:0-3 a:8-11 a:4-7 a:12-15 a:0-3"},
		{"-hosts a:4 -bind-to user:0+2,1,5", "a:0,2 a:1 a:5 a"},
		{"HYDRA_BINDING=socket -hosts a:2", "a:0-7 a:8-15"},
	}
}

// scripted prepares a line of a job script, with the files that lines name.
func scripted(t *testing.T, line string, before ...string) *trial {
	words := strings.Fields(line)
	var variables []string
	for !strings.HasPrefix(words[0], "-") && strings.Contains(words[0], "=") {
		variables, words = append(variables, words[0]), words[1:]
	}
	r := newTrial(t, append(before, words...)...)
	r.Env = append(append(r.Env, eightCores, "HOME="+r.Dir), variables...)
	r.write("ranks", "rank 0=b slot=1:0-1\nrank 1=a slot=0:*\nrank 2=b slot=1,3\n")
	r.write("ported", "a slots=2 port=2222\nb slots=1\n")
	r.write("repeated", "a:2\nb\na\n")
	r.write("bare", "a\nb\n")
	r.write("grid", "a 2 all.q@a UNDEFINED\nb 1 all.q@b UNDEFINED\n")
	r.write("empty", "# no host\n")
	r.write("programs", "-n 1 -host b true\r\n# the workers\r\n-n 2 -host a true '#'\r\n")
	return r
}

func seat(host string, cpus []int) string {
	return strings.TrimSuffix(host+":"+oob.Ranges(cpus), ":")
}

// shownMap reads what --display-map has printed.
func shownMap(text string) string {
	var seats []string
	for _, match := range regexp.MustCompile(`(?m)^rankrun: rank \d+ on (\S+) is [a-zA-Z ]*(.*)$`).FindAllStringSubmatch(text, -1) {
		cpus, _ := topology.ParseNumbers(match[2])
		seats = append(seats, seat(match[1], cpus))
	}
	return strings.Join(seats, " ")
}

func testPlacements(t *testing.T, cases []placement) {
	t.Parallel()
	for _, c := range cases {
		r := scripted(t, c.line+" true", "--dry-run", "--display-map")
		said := r.finish(0).stderr.String()
		assert.Equal(t, c.want, shownMap(said), c.line)
		assert.NotContains(t, said, "warning", c.line)
	}
}

func TestRanksArePlacedAsByOpenMPI(t *testing.T) { testPlacements(t, openMPIPlacements()) }

func TestRanksArePlacedAsByMPICH(t *testing.T) { testPlacements(t, hydraPlacements()) }

func TestRanksArePlacedAsSchedulersAndTheirVariablesSay(t *testing.T) {
	const slurm = "SLURM_JOB_NODELIST=a,b SLURM_TASKS_PER_NODE=2(x2) "
	testPlacements(t, []placement{
		{"OMPI_MCA_orte_default_hostfile=ported", "a a b"}, // Open MPI 4's name, which 5 does not read
		{"PE_HOSTFILE=grid -n 3", "a a b"},
		{"LSB_DJOB_HOSTFILE=repeated -n 4", "a a a b"},
		{slurm + "SLURM_DISTRIBUTION=cyclic -n 4", "a b a b"},
		{slurm + "SLURM_DISTRIBUTION=arbitrary SLURM_HOSTFILE=repeated -n 4", "a a b a"},
		{slurm + "--map-by slot:PE=4", "a:0-7 a:8-15 b:0-7 b:8-15"},
		{slurm + "OMPI_MCA_orte_default_hostfile=empty -n 4", "a a b b"},
		{"OMPI_MCA_orte_default_hostfile=bare OMPI_MCA_orte_set_default_slots=2 -n 4", "a a b b"},
		{"OMPI_MCA_orte_default_hostfile=ported -H c,a", "c a a"},
		{"--hostfile bare --use-hwthread-cpus -n 17", strings.Repeat("a ", 16) + "b"},
		{"-H localhost,a --nolocal -n 2", "a a"},
		{"-H a:3 --bind-to core:overload-allowed --map-by core:PE=4 -n 3", "a:0-7 a:8-15 a:0-7"},
		{"-H a:2 --map-by core --bind-to socket", "a:0-7 a:0-7"},
		{"-H a:8,b:8 --map-by slot:PE=4 --bind-to none", "a a b b"},
		{"-configfile programs", "b a a"},
	})
}

func TestWithoutKnownCoresEachSlotCountsAsOne(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "--dry-run", "-H", "a:4096,b:4096", "--map-by", "slot:PE=2048", "true")
	assert.Equal(t, []string{"0 a", "1 a", "2 b", "3 b"}, r.finish(0).lines())
}

func TestEachHostIsAskedForItsOwnSockets(t *testing.T) {
	t.Parallel()
	for _, fanOut := range []string{"1", "2"} {
		r := newTrial(t, "--launch-agent", "sh unlike", "--fan-out", fanOut, "-H", "s1,s3", "--map-by", "ppr:1:socket", "--display-map",
			"--report-bindings", "-l", "printenv", "ON_HOST")
		r.write("unlike", `exec env ON_HOST=$1 HWLOC_SYNTHETIC="package:${1#s} core:2" "$2"`)
		assert.ElementsMatch(t, []string{"[0] s1", "[1] s3", "[2] s3", "[3] s3"}, r.finish(0).lines())
		assert.Equal(t, "s1:0-1 s3:0-1 s3:2-3 s3:4-5", shownMap(r.stderr.String()))
		assert.Contains(t, r.stderr.String(), "host s3: rank 3 is bound to CPUs 4,5\n")
	}
}

func TestOnlyHostsThatGetRanksAreAsked(t *testing.T) {
	t.Parallel()
	for ranks, code := range map[int]int{2: 0, 3: 1} {
		r := scripted(t, "-H a,down --map-by ppr:1:socket -n "+strconv.Itoa(ranks)+" true", "--launch-agent", "sh like")
		r.write("like", `[ $1 = down ] && echo no route >&2 && exit 255; exec "$2"`)
		assert.Equal(t, code, strings.Count(r.finish(code).stderr.String(), "host down: no route"), "%d ranks", ranks)
	}
}

func TestAPlacementThatCannotBeMetNamesTheCause(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"-H a --map-by ppr:1:socket -n 3":           "3 ranks do not fit: 1 on each socket makes 2",
		"-H a:2 --nooversubscribe -n 3":             "3 ranks do not fit: there are slots for 2",
		"-H a --bind-to l3cache":                    "host a: no L3 cache is known there",
		"-H a --map-by numa:PE=3":                   "host a: PE=3 asks for more cores than the 2 available in a NUMA node",
		"-H a --cpu-list 8":                         "host a: core 8 is not among the 8 available",
		"--rankfile ranks -n 4":                     "ranks: the rankfile has no line for rank 3",
		"--rankfile bare":                           "bare:1: want rank N=HOST slot=",
		"--nolocal":                                 "no other is named",
		"HYDRA_HOST_FILE=absent -n 1":               "HYDRA_HOST_FILE: host file absent: no such file",
		"HWLOC_SYNTHETIC=two --map-by ppr:1:socket": `HWLOC_SYNTHETIC="two"`,
	} {
		assert.Contains(t, scripted(t, line+" true", "--dry-run", "--display-map").finish(1).stderr.String(), want, line)
	}
}
