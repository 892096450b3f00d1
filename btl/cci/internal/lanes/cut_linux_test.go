package lanes

import (
	"bytes"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/rankwire/rankwire/btl/cci/internal/core"
	"github.com/rankwire/rankwire/btl/cci/internal/link"
	"github.com/rankwire/rankwire/btl/cci/internal/sendq"
)

// cuttable is a link from which nothing arrives while it is cut, not even its end.
type cuttable struct {
	link.Link
	link.Receiver
	cut *bool
}

func (c *cuttable) Start(out *sendq.Queue, r link.Receiver) {
	c.Receiver = r
	c.Link.Start(out, c)
}

func (c *cuttable) Space() (direct []byte, ahead int) {
	if *c.cut {
		return nil, math.MaxInt
	}
	return c.Receiver.Space()
}

func (c *cuttable) Feed(data []byte) {
	if !*c.cut {
		c.Receiver.Feed(data)
	}
}

func (c *cuttable) Broken(err error) {
	if !*c.cut {
		c.Receiver.Broken(err)
	}
}

func (r *rank) endOn(index uint32) *end {
	return r.ends[slices.IndexFunc(r.ends, func(e *end) bool { return e.pair.Local == index })]
}

func TestCutLinkLosesOnlyItsLaneInTimeAndWritesNothingAfterwards(t *testing.T) {
	onBoth(t, func(t *testing.T, c *cluster) {
		t.Parallel()
		c.keepalive = 5 * time.Second
		r, until := c.ranks(t, 2)
		require.NoError(t, r[0].Dial(r[1].cfg.Self, r[1].Address()))
		until(func() bool { return len(r[0].ends) == 2 && len(r[1].ends) == 2 })

		const size = 16 << 20 // so that the cut comes in mid-transfer
		source := bytes.Repeat([]byte{1}, size)
		var got, written [2][]byte
		var sourceKeys [2][]byte
		for i := range r {
			got[i], written[1-i] = make([]byte, size), make([]byte, size)
			_, sourceKeys[i], _ = r[1-i].Register(source, nil)
			_, target, _ := r[1-i].Register(written[1-i], nil)
			require.NoError(t, r[i].endOn(1).Get(got[i], sourceKeys[i], 0, 1))
			require.NoError(t, r[i].endOn(1).Put(source, target, 0, 2))
		}
		until(func() bool { return got[0][0]+got[1][0]+written[0][0]+written[1][0] == 4 })

		c.cut[1] = true
		cut, lost := time.Now(), 0
		for i := range r {
			r[i].endOn(2).onLost = func(err error) { t.Errorf("the sound lane was lost: %v", err) }
			r[i].endOn(1).onLost = func(err error) {
				assert.Less(t, time.Since(cut), c.keepalive)
				assert.Len(t, r[i].endOn(1).outcomes, 2)
				assert.NotContains(t, r[i].endOn(1).outcomes, nil)
				assert.ErrorIs(t, err, core.ErrSilent)
				lost++
				clear(got[i])
				clear(written[i])
			}
		}
		until(func() bool { return lost == 2 })

		c.cut[1] = false
		for i := range r {
			again, sound := make([]byte, size), r[i].endOn(2)
			require.NoError(t, sound.Get(again, sourceKeys[i], 0, 3))
			until(func() bool { return len(sound.outcomes) > 0 })
			assert.True(t, bytes.Equal(source, again))
		}
		for i := range r {
			r[i].endOn(2).onLost = nil
			assert.Equal(t, 2*size, bytes.Count(got[i], []byte{0})+bytes.Count(written[i], []byte{0}))
		}
	})
}
