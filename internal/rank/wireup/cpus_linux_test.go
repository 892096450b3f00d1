//go:build !portable

package wireup

import (
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/rankwire/rankwire/internal/rank/settings"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheQuotaIsTheLeastOfTheGroupAndItsAncestors(t *testing.T) {
	const (
		v2 = "30 23 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n"
		v1 = "31 23 0:27 / /set rw - cgroup cgroup rw,cpuset\n32 23 0:28 / /cg rw - cgroup cgroup rw,cpu,cpuacct\n"
	)
	for name, c := range map[string]struct {
		mounts, groups string
		files          map[string]string
		want           float64
	}{
		"no cgroups":      {"", "", nil, math.Inf(1)},
		"v2, none":        {v2, "0::/a\n", map[string]string{"cg/a/cpu.max": "max 100000\n"}, math.Inf(1)},
		"v2, own":         {v2, "0::/a/b\n", map[string]string{"cg/a/b/cpu.max": "150000 100000\n", "cg/a/cpu.max": "400000 100000\n"}, 1.5},
		"v2, ancestor":    {v2, "0::/a/b/c\n", map[string]string{"cg/a/b/cpu.max": "max 100000\n", "cg/a/cpu.max": "25000 50000\n"}, 0.5},
		"v2, namespace":   {v2, "0::/\n", map[string]string{"cg/cpu.max": "200000 100000\n"}, 2},
		"v2, outside it":  {v2, "0::/../a\n", map[string]string{"cg/cpu.max": "200000 100000\n"}, math.Inf(1)},
		"v2, other group": {v2, "0::/a\n", map[string]string{"cg/b/cpu.max": "200000 100000\n"}, math.Inf(1)},
		"v1, ancestor": {v1, "3:cpuset:/\n2:cpu,cpuacct:/a/b\n0::/\n", map[string]string{
			"cg/a/b/cpu.cfs_quota_us": "-1\n", "cg/a/b/cpu.cfs_period_us": "100000\n",
			"cg/a/cpu.cfs_quota_us": "300000\n", "cg/a/cpu.cfs_period_us": "100000\n",
		}, 3},
		"v1, a mounted subtree": {`32 23 0:28 /pod\040x /c\040g ro - cgroup cgroup rw,cpu`, "2:cpu:/pod x/b\n", map[string]string{
			"c g/b/cpu.cfs_quota_us": "50000\n", "c g/b/cpu.cfs_period_us": "100000\n",
		}, 0.5},
	} {
		root := fstest.MapFS{"proc/self/mountinfo": {Data: []byte(c.mounts)}, "proc/self/cgroup": {Data: []byte(c.groups)}}
		for file, text := range c.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		assert.Equal(t, c.want, quotaIn(root), name)
	}
}

// throttle moves the process into a new group, whose new parent has a quota of one CPU.
func throttle(t *testing.T) {
	root := os.DirFS("/")
	write := func(group, file, text string) error { return os.WriteFile(filepath.Join(group, file), []byte(text), 0) }
	for mount := range strings.Lines(readText(root, "/proc/self/mountinfo")) {
		top, below, found := groupUnder(mount, readText(root, "/proc/self/cgroup"))
		if !found {
			continue
		}
		own, pid := filepath.Join(top, below), strconv.Itoa(os.Getpid())
		parent := filepath.Join(own, "rankwire-test-"+pid)
		child := filepath.Join(parent, "child")
		if os.MkdirAll(child, 0o755) != nil {
			continue
		}
		t.Cleanup(func() {
			assert.NoError(t, write(own, "cgroup.procs", pid))
			assert.NoError(t, os.Remove(child))
			assert.NoError(t, os.Remove(parent))
		})
		if write(parent, "cpu.max", "100000 100000") == nil || write(parent, "cpu.cfs_quota_us", "100000") == nil {
			require.NoError(t, write(child, "cgroup.procs", pid))
			return
		}
	}
	t.Skip("this process may not make a cgroup with a CPU quota")
}

func TestRanksBeyondAQuotaAreOversubscribedAndSleepSoon(t *testing.T) {
	if runtime.NumCPU() < 2 || cpuQuota() < 2 {
		t.Skip("two ranks are too many already")
	}
	start := func(ranks int, spin string) (oversubscribed bool, _ time.Duration) {
		s, err := settings.Load(func(name string) string { return map[string]string{"RANKWIRE_SPIN": spin}[name] })
		require.NoError(t, err)
		r := &Rank{Options: Options{Settings: s}, Hosts: make([]int, ranks), quota: cpuQuota()}
		return r.oversubscribedHere(), r.engineConfig().Spin
	}
	check := func(ranks int, given string, oversubscribed bool, spin time.Duration) {
		t.Helper()
		is, got := start(ranks, given)
		assert.Equal(t, oversubscribed, is)
		assert.Equal(t, spin, got)
	}
	check(2, "", false, settings.DefaultSpin)
	throttle(t)
	check(1, "", false, settings.DefaultSpin)
	check(2, "", true, throttledSpin)
	check(runtime.NumCPU()+1, "", true, 0)
	check(2, "1ms", true, time.Millisecond)
}
