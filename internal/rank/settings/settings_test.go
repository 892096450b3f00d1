package settings

import (
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func load(env map[string]string) (Settings, error) {
	return Load(func(name string) string { return env[name] })
}

func TestValuesAreReadAsPeopleTypeThem(t *testing.T) {
	s, err := load(map[string]string{
		"RANKWIRE_BTL": " SHM, self,", "RANKWIRE_SHM_EAGER_LIMIT": "4 KiB", "RANKWIRE_SHM_RDMA": "Off\r",
		"RANKWIRE_UNEXPECTED_BUDGET": "1M", "RANKWIRE_SPIN": "0", "RANKWIRE_RENDEZVOUS": "",
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"shm", "self"}, s.BTL)
	assert.Equal(t, 4096, s.ShmEagerLimit)
	assert.False(t, s.ShmRDMA)
	assert.Equal(t, 1<<20, s.UnexpectedBudget)
	assert.Equal(t, time.Duration(0), s.Spin)
	assert.Equal(t, "auto", s.Rendezvous)
}

func TestBadValueIsNamedWithWhatIsAllowed(t *testing.T) {
	for _, c := range []struct{ name, value, allowed string }{
		{"RANKWIRE_BTL", "shm,smh", "self, shm"},
		{"RANKWIRE_BTL", ",", "self, shm"},
		{"RANKWIRE_SHM_EAGER_LIMIT", "2M", "1 to 1048576"},
		{"RANKWIRE_UNEXPECTED_BUDGET", "17179869184G", "a size"},
		{"RANKWIRE_UNEXPECTED_BUDGET", "-1", "a size"},
		{"RANKWIRE_UNEXPECTED_BUDGET", "4km", "a size"},
		{"RANKWIRE_SHM_RDMA", "maybe", "on or off"},
		{"RANKWIRE_SPIN", "50", "50us"},
		{"RANKWIRE_COLL", "bcast=bruck", "auto, binomial, flat, ring"},
		{"RANKWIRE_COLL", "ring", "barrier, bcast, reduce"},
		{"RANKWIRE_COLL", "direct", "auto, on, off"},
	} {
		_, err := load(map[string]string{c.name: c.value})
		require.ErrorContains(t, err, c.name)
		require.ErrorContains(t, err, c.value)
		require.ErrorContains(t, err, c.allowed)
	}
}

func TestUnknownFindsTypos(t *testing.T) {
	environ := []string{"PATH=/bin", "RANKWIRE_BTL=shm", "RANKWIRE_RANK=1", "RANKWIRE_BLT=shm"}
	assert.Equal(t, []string{"RANKWIRE_BLT"}, Unknown(environ))
}

func TestShownValuesReadBackTheSame(t *testing.T) {
	s, err := load(map[string]string{"RANKWIRE_BTL": "shm self", "RANKWIRE_CCI_EAGER_LIMIT": "4k", "RANKWIRE_SHM_RDMA": "0"})
	require.NoError(t, err)
	shown := maps.Collect(s.All)
	assert.Equal(t, "shm,self", shown["RANKWIRE_BTL"])
	assert.Empty(t, shown["RANKWIRE_SHM_EAGER_LIMIT"])
	again, err := load(shown)
	require.NoError(t, err)
	assert.Equal(t, s, again)
}

func TestCheckingShortensTheStallTimeUnlessThatIsSet(t *testing.T) {
	for want, env := range map[time.Duration]map[string]string{
		30 * time.Second: nil,
		2 * time.Second:  {"RANKWIRE_CHECK": "on"},
		0:                {"RANKWIRE_CHECK": "on", "RANKWIRE_STALL": "0"},
	} {
		s, err := load(env)
		require.NoError(t, err)
		assert.Equal(t, want, s.Stall)
	}
}
