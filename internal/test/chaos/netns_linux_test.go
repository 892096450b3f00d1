//go:build netns

package chaos

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/internal/test/jobtest"
)

func TestProcessesLoseAndRepeatNothingOverACutLink(t *testing.T) {
	for _, transport := range []string{"cci-tcp", "cci-sock"} {
		// One of the links carries the frames, and both carry large messages.
		for _, link := range []string{"link0", "link1"} {
			for how, command := range map[string][]string{
				"goes down": {"ip", "link", "set", link, "down"},
				"falls silent": {"nft", fmt.Sprintf(`table inet cut {
					chain in { type filter hook input priority 0; iifname %s drop; }
				}`, link)},
			} {
				t.Run(fmt.Sprint(transport, "/", link, " ", how), func(t *testing.T) {
					t.Parallel()
					flags := []string{"--btl", transport, "--launch-agent", "ip netns exec", "-H", twoHosts(t), "-x", "RANKWIRE_KEEPALIVE=3s", "--timeout", "30"}
					assert.Empty(t, jobtest.Run(t, flags, append([]string{"cut"}, command...)...))
				})
			}
		}
	}
}

// twoHosts makes two network namespaces with two links between them, and returns their names.
func twoHosts(t *testing.T) string {
	ip := func(args ...string) {
		output, err := exec.Command("ip", args...).CombinedOutput()
		require.NoError(t, err, "ip %v: %s", args, output)
	}
	hosts := []string{"a" + rand.Text()[:8], "b" + rand.Text()[:8]}
	for _, host := range hosts {
		ip("netns", "add", host)
		t.Cleanup(func() { ip("netns", "delete", host) })
	}
	for n, link := range []string{"link0", "link1"} {
		ip("link", "add", link, "netns", hosts[0], "type", "veth", "peer", "name", link, "netns", hosts[1])
		for i, host := range hosts {
			ip("-n", host, "address", "add", fmt.Sprintf("10.0.%d.%d/24", n, i+1), "dev", link)
			ip("-n", host, "link", "set", link, "up")
		}
	}
	return hosts[0] + "," + hosts[1]
}
