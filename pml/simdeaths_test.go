package pml_test

import (
	"context"
	"errors"
	"testing"

	"github.com/rankwire/rankwire/pml"
	"github.com/stretchr/testify/require"
)

// Agreements and revocations have trees and chains to repair, which takes more ranks than TestSimulation has.

func eachSeed(t *testing.T, run func(w *world) error) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		require.NoError(t, run(randomWorld(seed, 40)), "replay it with: go test ./pml -run %s -seeds 1 -seed %d", t.Name(), seed)
	}
}

// killNowAndThen favours the lowest survivors, which are the roots.
func (w *world) killNowAndThen() {
	rate := pick(w.Rand, 10, 50, 300) * len(w.ranks) / 4
	w.mishap = func() {
		if w.IntN(rate+1) > 0 {
			return
		}
		if survivors := w.survivors(); len(survivors) > 1 {
			w.kill(survivors[w.IntN(len(survivors))>>w.IntN(5)])
		}
	}
}

func TestSimulatedSurvivorsAgreeWhoeverDies(t *testing.T) {
	eachSeed(t, func(w *world) error {
		w.killNowAndThen()
		members := make([]*member, len(w.ranks))
		if err := w.run(func(r *rank) {
			members[r.id] = r.join()
			for round := range 3 {
				members[r.id].shrink(round)
			}
		}, 50e6); err != nil {
			return err
		}
		return w.compare(members)
	})
}

func TestSimulatedAgreementEndsThoughLivingRanksLoseEachOther(t *testing.T) {
	eachSeed(t, func(w *world) error {
		w.mishap = func() {
			if a, b := pick(w.Rand, w.ranks...), pick(w.Rand, w.ranks...); a != b && w.IntN(20) == 0 && a.links[b.id] != nil {
				a.post(w.later(), func() { a.engine.LoseLocked(w.names[b.id], errors.New("the network has split")) })
			}
		}
		agreed := 0
		return w.run(func(r *rank) {
			_, handle := r.join().comm.Agree(true, 0)
			if _, err := r.engine.Wait(context.Background(), handle); err != nil {
				w.failf("rank %d: %v", r.id, err)
			}
			w.meet(r, &agreed)
		}, 50e6)
	})
}

// meet waits for all ranks without a message, so that no goodbye can end what would otherwise hang.
func (w *world) meet(r *rank, arrived *int) {
	if *arrived++; *arrived == len(w.ranks) {
		for _, other := range w.ranks {
			other.post(w.now, func() {})
		}
	}
	for *arrived < len(w.ranks) {
		r.engine.PollOnce()
	}
	r.quiet = 0
}

func TestSimulatedRevocationPassesRanksThatAreDeadOrHaveClosed(t *testing.T) {
	eachSeed(t, func(w *world) error {
		w.killNowAndThen()
		closing, origin := pick(w.Rand, 0, 50, 95), w.IntN(len(w.ranks))
		for _, r := range w.ranks {
			r.engine.Expect(2)
		}
		return w.run(func(r *rank) {
			comm, other := r.engine.NewComm(0, r.id, w.names), r.engine.NewComm(2, r.id, w.names)
			if r.id == origin {
				comm.Revoke()
			}
			if r.id != origin && w.IntN(100) >= closing {
				_, err := comm.Recv(context.Background(), bytesBuffer(), origin, 0)
				if !errors.Is(err, pml.ErrRevoked) && !w.ranks[origin].dead {
					w.failf("rank %d: %v", r.id, err)
				}
			}
			r.quiet = 0
			_ = comm.Close()
			_, handle := other.Agree(true, 0) // keeps the origin from leaving
			_, _ = r.engine.Wait(context.Background(), handle)
		}, 50e6)
	})
}
