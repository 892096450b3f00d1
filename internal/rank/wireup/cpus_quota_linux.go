//go:build !portable

package wireup

import (
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// cpuQuota returns how many CPUs' worth of time the process's cgroups allow it, or infinity.
func cpuQuota() float64 { return quotaIn(os.DirFS("/")) }

// quotaIn takes the least quota of the process's group and of its ancestors, as far as they are mounted.
func quotaIn(root fs.FS) float64 {
	least, groups := math.Inf(1), readText(root, "/proc/self/cgroup")
	for mount := range strings.Lines(readText(root, "/proc/self/mountinfo")) {
		top, below, found := groupUnder(mount, groups)
		for ; found; below = path.Dir(below) {
			least, found = min(least, quotaOf(root, path.Join(top, below))), below != "/"
		}
	}
	return least
}

// groupUnder takes a line of mountinfo. If that shows the process's group for CPU time,
// it returns the mount point, and the group's path from there.
func groupUnder(mount, groups string) (top, below string, found bool) {
	head, tail, _ := strings.Cut(mount, " - ")
	place, system := strings.Fields(head), strings.Fields(tail)
	if len(place) < 5 || len(system) < 3 {
		return "", "", false
	}
	hasCPU := func(list string) bool { return slices.Contains(strings.Split(list, ","), "cpu") }
	v1, v2 := system[0] == "cgroup" && hasCPU(system[2]), system[0] == "cgroup2"
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\134`, `\`).Replace
	for line := range strings.Lines(groups) {
		entry := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3) // id, controllers, path
		if len(entry) == 3 && (v1 && hasCPU(entry[1]) || v2 && entry[1] == "") {
			// A container may see only a part of the tree.
			below, found = strings.CutPrefix(entry[2]+"/", strings.TrimSuffix(unescape(place[3]), "/")+"/")
			return unescape(place[4]), path.Clean("/" + below), found && !strings.HasPrefix(below, "../")
		}
	}
	return "", "", false
}

func quotaOf(root fs.FS, group string) float64 {
	text := readText(root, group+"/cpu.max")
	if text == "" {
		text = readText(root, group+"/cpu.cfs_quota_us") + " " + readText(root, group+"/cpu.cfs_period_us")
	}
	if fields := strings.Fields(text); len(fields) == 2 {
		quota, _ := strconv.ParseFloat(fields[0], 64) // none is "max" or -1
		period, _ := strconv.ParseFloat(fields[1], 64)
		if quota > 0 && period > 0 {
			return quota / period
		}
	}
	return math.Inf(1)
}

// readText gives nothing for a file that is missing.
func readText(root fs.FS, name string) string {
	text, _ := fs.ReadFile(root, strings.TrimPrefix(name, "/"))
	return string(text)
}
