package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/test/jobtest"
)

func TestRanksFindEachOther(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "--launch-agent", "sh remote", "-H", "a:2,localhost,b", "rank", "ring").finish(0)
	assert.ElementsMatch(t, []string{
		"0 on host 0 hears from rank 1", "1 on host 0 hears from rank 2",
		"2 on host 1 hears from rank 3", "3 on host 2 hears from rank 0",
	}, r.lines())
	assert.Empty(t, r.stderr.String())
}

func TestAScriptMayRunOneMPIProgramAfterAnother(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "-n", "2", "sh", "-c", "exec 3>/dev/null 9>&3; rank ring && rank ring").finish(0)
	assert.Len(t, r.lines(), 4)
}

func TestRanksAreToldWhoTheyAre(t *testing.T) {
	t.Parallel()
	const script = `echo $ON_HOST $RANKWIRE_RANK $PMI_RANK $OMPI_COMM_WORLD_RANK / $RANKWIRE_SIZE $PMI_SIZE $OMPI_COMM_WORLD_SIZE \
		/ $RANKWIRE_LOCAL_RANK $OMPI_COMM_WORLD_LOCAL_RANK $MPI_LOCALRANKID / $RANKWIRE_LOCAL_SIZE $OMPI_COMM_WORLD_LOCAL_SIZE $MPI_LOCALNRANKS`
	r := newTrial(t, "--launch-agent", "sh remote", "-H", "a,b", "-n", "3", "--map-by", "node", "sh", "-c", script).finish(0)
	assert.ElementsMatch(t, []string{
		"a 0 0 0 / 3 3 3 / 0 0 0 / 2 2 2", "b 1 1 1 / 3 3 3 / 0 0 0 / 1 1 1", "a 2 2 2 / 3 3 3 / 1 1 1 / 2 2 2",
	}, r.lines())
}

func TestOnlySettingsAndChosenVariablesReachOtherHosts(t *testing.T) {
	t.Parallel()
	show := []string{"sh", "-c", `echo "$RANKWIRE_SPIN,$RANKWIRE_BTL,$PRIVATE,$CHOSEN,$OWN,${PWD##*/}"`}
	args := append([]string{"--launch-agent", "sh remote", "-H", "a", "--btl", "shm", "-x", "CHOSEN", "-env", "OWN", "1", "-wdir", "/"}, show...)
	r := newTrial(t, append(append(args, ":", "-wdir", "sub"), show...)...)
	r.write("sub/file", "")
	r.Env = append(r.Env, "RANKWIRE_SPIN=1ms", "PRIVATE=p", "CHOSEN=$c 'd'")
	assert.ElementsMatch(t, []string{"1ms,shm,,$c 'd',1,", "1ms,shm,,$c 'd',,sub"}, r.finish(0).lines())
}

func TestEachRankGetsItsShareOfTheCPUs(t *testing.T) {
	t.Parallel()
	cpus := len(newTrial(t, "--dry-run", "true").finish(0).lines())
	assert.Equal(t, []string{fmt.Sprint(max(cpus, 2))}, newTrial(t, "-n", "1", "printenv", "GOMAXPROCS").finish(0).lines())
	assert.Equal(t, "2", newTrial(t, "-n", fmt.Sprint(cpus+1), "printenv", "GOMAXPROCS").finish(0).lines()[0])
	assert.Equal(t, []string{"1"}, newTrial(t, "-n", "1", "-x", "GOMAXPROCS=1", "printenv", "GOMAXPROCS").finish(0).lines())
}

func TestTheDefaultIsARankForEachCPUWhateverGOMAXPROCSSays(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "--dry-run", "true")
	r.Env = append(r.Env, "GOMAXPROCS=999")
	assert.Equal(t, newTrial(t, "--dry-run", "true").finish(0).lines(), r.finish(0).lines())
}

func TestReportedBindingsAreTheRealOnes(t *testing.T) {
	jobtest.NeedsLinux(t, "binding")
	t.Parallel()
	r := newTrial(t, "-n", "1", "--bind-to", "core", "--report-bindings", "grep", "Cpus_allowed_list", "/proc/self/status").finish(0)
	first := strings.FieldsFunc(r.stdout.String(), func(r rune) bool { return r < '0' || r > '9' })[0]
	siblings, err := os.ReadFile("/sys/devices/system/cpu/cpu" + first + "/topology/thread_siblings_list")
	require.NoError(t, err)
	assert.Contains(t, string(siblings), strings.Fields(r.stdout.String())[1])
	assert.Regexp(t, `^rankrun: rank 0 is bound to CPUs `+first+`[,\n]`, r.stderr.String())
}

func TestArgumentsArriveByteForByte(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		args := []string{"", "a b", `'"\`, "$HOME `id` $(id)", "*", "-n", "a\nb", "\xff\xfe", "é;|&>", strings.Repeat("x", 100_000)}
		r := start(append([]string{"-n", "1", "printf", `%s\0`}, args...)...).finish(0)
		assert.Equal(t, strings.Join(args, "\x00")+"\x00", r.stdout.String())
	})
}

const goProgram = `package main

func main() { println("built") }
`

func TestGoSourceIsBuiltOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		r := start("-n", "2", "./app", ":", "app")
		r.write("app/go.mod", "module app\n")
		r.write("app/main.go", goProgram)
		r.write("count", `echo "$1" >> "$0.log"; exec "$@"`)
		r.Env = append(r.Env, fmt.Sprintf(`GOFLAGS='-toolexec=sh %s/count'`, r.Dir), "CGO_ENABLED=1")
		assert.Equal(t, "built\nbuilt\nbuilt\n", r.finish(0).stderr.String())
		log, err := os.ReadFile(filepath.Join(r.Dir, "count.log"))
		require.NoError(t, err)
		assert.Equal(t, 2, strings.Count(string(log), "/link\n"), "one call for the linker's version, and one to link")
	})
}

func TestAGoFileIsAProgram(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "-n", "1", "main.go")
	r.write("main.go", goProgram)
	assert.Equal(t, "built\n", r.finish(0).stderr.String())
}

func TestPreloadRunsCopiesOfRankrunAndTheProgram(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "--launch-agent", "sh remote", "-H", "a", "--preload-binary", "sh", "-c", "readlink /proc/$$/exe /proc/$PPID/exe; :").finish(0)
	require.Len(t, r.lines(), 2)
	for _, path := range r.lines() {
		assert.Contains(t, path, r.temp)
	}
}

func TestWhatCannotStartIsReportedOnce(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		args string
		code int
		want string
	}{
		{"nothing", 127, "cannot run nothing: file does not exist in PATH"},
		{"-H a,b ./nothing", 127, "cannot run ./nothing: file does not exist"},
		{"-H a --preload-binary nothing", 127, "cannot run nothing"},
		{"touch started : nothing", 127, "cannot run nothing"},
		{"./remote", 126, "is not an executable file"},
		{"bad.go", 1, "undefined: missing"},
		{"./lib", 1, "no main packages"},
		{"-wdir nowhere true", 1, "nowhere: no such file"},
		{"-H localhost,a,down touch started", 1, "host down: ssh: connect to host down port 22: No route to host"},
		{"-H a --launch-agent nothing true", 1, `"nothing": executable file not found`},
		{"--hostfile remote true", 1, "remote:2:"},
		{"--map-by core:PE=9999 true", 1, "PE=9999 asks for more cores"},
		{"--stdin 4 true", 1, "want a rank from 0 to 3"},
		{"--frob true", 2, "unknown flag --frob"},
	} {
		t.Run(c.args, func(t *testing.T) {
			if strings.Contains(c.args, "PE=") {
				jobtest.NeedsLinux(t, "binding")
			}
			t.Parallel()
			r := newTrial(t, append([]string{"-n", "4", "--launch-agent", "sh remote"}, strings.Fields(c.args)...)...)
			r.write("bad.go", "package main\nfunc main() { missing() }\n")
			r.write("lib/go.mod", "module lib\n")
			r.write("lib/lib.go", "package lib\n")
			said := r.finish(c.code).stderr.String()
			assert.Equal(t, 1, strings.Count(said, c.want), said)
			assert.NoFileExists(t, filepath.Join(r.Dir, "started"))
		})
	}
}

func TestAnAgentOfAnotherVersionIsRefused(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "--launch-agent", "sh old", "-H", "a", "true")
	r.write("old", "echo rankwire agent, protocol 0; exec cat")
	assert.Contains(t, r.finish(1).stderr.String(), `host a: its rankrun speaks protocol "0"`)
}

func TestTooFewDescriptorsGiveTheNumbers(t *testing.T) {
	t.Parallel()
	limited := func(limit string) *trial {
		r := newTrial(t, "-n", "30", "true")
		r.Path, r.Args = "/bin/sh", append([]string{"sh", "-c", "ulimit " + limit + ` 64; exec "$@"`, "sh"}, r.Args...)
		return r
	}
	limited("-Sn").finish(0)
	assert.Contains(t, limited("-n").finish(1).stderr.String(), "30 ranks need 152 file descriptors, and the hard limit is 64")
}

func TestDryRunPrintsThePlacementAndStartsNothing(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "--dry-run", "touch", "started")
	r.Env = append(r.Env, "SLURM_JOB_NODELIST=n[09-10],gpu5", "SLURM_TASKS_PER_NODE=2(x2),1")
	assert.Equal(t, "0 n09\n1 n09\n2 n10\n3 n10\n4 gpu5\n", r.finish(0).stdout.String())
	assert.NoFileExists(t, filepath.Join(r.Dir, "started"))
}

func TestRankrunNeedsNoCLibrary(t *testing.T) {
	t.Parallel()
	packages, err := exec.Command("go", "list", "-deps").Output()
	require.NoError(t, err)
	assert.NotContains(t, strings.Fields(string(packages)), "runtime/cgo", "--preload-binary ships rankrun to unlike hosts")
}
