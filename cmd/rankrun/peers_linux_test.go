//go:build hydra && openmpi

package main

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/launch/topology"
)

// askPeer runs a trial's line with the launcher that a variable names, on a network of its own,
// since the hosts are made up.
func askPeer(t *testing.T, variable string, r *trial) string {
	require.NotEmpty(t, os.Getenv(variable), "%s names the launcher", variable)
	r.Args = append([]string{"unshare", "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh", os.Getenv(variable)}, r.Args[1:]...)
	r.Path = must(exec.LookPath("unshare"))
	r.Env = append(r.Env, "TMPDIR="+t.TempDir())
	_ = r.Run()
	return r.stdout.String() + r.stderr.String()
}

// join leaves out the CPUs where none are expected: Open MPI binds unasked, and rankrun does not.
func join(hosts map[int]string, cpus map[int][]int, want string) string {
	if !strings.Contains(want, ":") {
		cpus = nil
	}
	var seats []string
	for rank := range len(hosts) {
		seats = append(seats, seat(hosts[rank], cpus[rank]))
	}
	return strings.Join(seats, " ")
}

func TestTheRealOpenMPIPlacesRanksAsExpected(t *testing.T) {
	t.Parallel()
	line := regexp.MustCompile(`Data for node: (\S+)|Process rank: (\d+) Bound: (?:\S*\[(core|hwt):L([-,\d]+)\])?`)
	for _, c := range openMPIPlacements() {
		said := askPeer(t, "MPIRUN", scripted(t, c.line+" true", "--allow-run-as-root", "--do-not-launch", "--display", "map"))
		host, hosts, cpus := "", map[int]string{}, map[int][]int{}
		for _, match := range line.FindAllStringSubmatch(said, -1) {
			if match[1] != "" {
				host = match[1]
				continue
			}
			rank := must(strconv.Atoi(match[2]))
			hosts[rank] = host
			numbers, _ := topology.ParseNumbers(match[4])
			for _, n := range numbers {
				if match[3] == "core" {
					cpus[rank] = append(cpus[rank], 2*n, 2*n+1)
				} else {
					cpus[rank] = append(cpus[rank], n)
				}
			}
		}
		assert.Equal(t, c.want, join(hosts, cpus, c.want), "%s\n%s", c.line, said)
	}
}

func TestTheRealHydraPlacesRanksAsExpected(t *testing.T) {
	t.Parallel()
	line := regexp.MustCompile(`(?m)^rank (\d+) on (\S+)|^process (\d+) binding: ([01]+)`)
	for _, c := range hydraPlacements() {
		r := scripted(t, strings.ReplaceAll(c.line+" true", "true", "sh report"), "-localhost", "127.0.0.1", "-launcher", "ssh", "-launcher-exec", "./ssh")
		r.write("report", "echo rank $PMI_RANK on $ON_HOST")
		r.write("ssh", "#!/bin/sh\n"+`while [ "${1#-}" != "$1" ]; do shift; done; export ON_HOST=$1; shift; exec sh -c "$*"`)
		require.NoError(t, os.Chmod(r.Dir+"/ssh", 0o700))
		r.Env = append(r.Env, "HYDRA_TOPO_DEBUG=1")
		said := askPeer(t, "MPIEXEC", r)
		hosts, cpus := map[int]string{}, map[int][]int{}
		for _, match := range line.FindAllStringSubmatch(said, -1) {
			rank := must(strconv.Atoi(match[1] + match[3]))
			hosts[rank] += match[2]
			for cpu, bit := range match[4] {
				if bit == '1' {
					cpus[rank] = append(cpus[rank], cpu)
				}
			}
		}
		assert.Equal(t, c.want, join(hosts, cpus, c.want), "%s\n%s", c.line, said)
	}
}
