package wireup

import (
	"net"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl/cci/ccitls"
	"github.com/rankwire/rankwire/internal/boot"
	"github.com/rankwire/rankwire/internal/boot/pmi"
	"github.com/rankwire/rankwire/internal/platform"
	"github.com/rankwire/rankwire/internal/rank/settings"
)

// overheard is a launcher that keeps all that its rank publishes.
type overheard struct {
	boot.Launcher
	published []byte
}

func (l *overheard) Put(key string, value []byte) error {
	l.published = append(l.published, value...)
	return l.Launcher.Put(key, value)
}

// startJob starts a job whose ranks take each other for processes.
func startJob(t *testing.T, size int, env map[string]string) []*Rank {
	s, err := settings.Load(func(name string) string { return env[name] })
	require.NoError(t, err)
	server, ranks := pmi.NewServer(make([]int, size)), make([]*Rank, size)
	var starting sync.WaitGroup
	for i := range ranks {
		served, own := net.Pipe()
		t.Cleanup(func() { own.Close() })
		go server.Serve(i, served) //nolint:errcheck // the ranks halt, which it reports
		starting.Go(func() {
			client, err := pmi.NewClient(own, i, size)
			if assert.NoError(t, err) {
				ranks[i], err = Start(Options{Settings: s, Launcher: &overheard{Launcher: client}, OpenTLS: ccitls.Open})
				assert.NoError(t, err)
			}
		})
	}
	starting.Wait()
	require.NotContains(t, ranks, (*Rank)(nil))
	for _, r := range ranks {
		t.Cleanup(func() { assert.NoError(t, r.Halt()) })
	}
	return ranks
}

func TestLauncherSeesTheSecretOnlyOfAJobThatDoesNotEncrypt(t *testing.T) {
	for _, encrypt := range []string{"on", "off"} {
		ranks, published := startJob(t, 3, map[string]string{"RANKWIRE_ENCRYPT": encrypt}), ""
		for _, r := range ranks {
			assert.Equal(t, ranks[0].secret, r.secret)
			published += string(r.Launcher.(*overheard).published)
		}
		assert.NotEqual(t, make([]byte, secretSize), ranks[0].secret)
		assert.Equal(t, encrypt == "off", strings.Contains(published, string(ranks[0].secret)))
	}
}

func TestJobOnOneHostListensNowhereButOnLoopback(t *testing.T) {
	startJob(t, 2, nil)
	own := map[string]bool{}
	fds, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	for _, fd := range fds {
		target, _ := os.Readlink("/proc/self/fd/" + fd.Name())
		own[target] = true
	}
	var addresses []string
	for _, name := range []string{"tcp", "tcp6"} {
		table, _ := os.ReadFile("/proc/self/net/" + name) // a kernel may lack the second
		for _, row := range regexp.MustCompile(`: (\w+):\w+ \S+ 0A(?: +\S+){5} +(\d+)`).FindAllStringSubmatch(string(table), -1) {
			if own["socket:["+row[2]+"]"] {
				addresses = append(addresses, row[1])
			}
		}
	}
	if platform.Portable {
		assert.Equal(t, []string{"0100007F", "0100007F"}, addresses)
	} else {
		assert.Empty(t, addresses)
	}
}
