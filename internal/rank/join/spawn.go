package join

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"github.com/rankwire/rankwire/internal/boot/meet"
	"github.com/rankwire/rankwire/internal/boot/pmi"
	"github.com/rankwire/rankwire/internal/rank/comm"
)

// The roots of a job and of one that it spawns meet through their launcher, which both trust.
// So they need no port and no secret.
const (
	parentTopic = "parent" // a Hello
	childTopic  = "child"  // a Hello, once the child has learnt the parent's
	learntTopic = "learnt" // empty, once the parent has learnt the child's
)

// Spawn is a collective on c that starts n ranks, and merges them behind c's. Only the root's n and argv count.
func Spawn(ctx context.Context, c *comm.Comm, root, n int, argv []string) (*comm.Comm, error) {
	var child *pmi.Spawn
	named := func(err error) error {
		if err == nil {
			return nil
		}
		return fmt.Errorf("starting %s: %w", argv[0], err)
	}
	contact := func(ctx context.Context, ours meet.Hello, learn func(meet.Hello) error) (meet.Meeting, error) {
		command, err := commandOf(n, argv)
		if err != nil {
			return meet.Meeting{}, err
		}
		launcher, _ := c.World.Launcher.(*pmi.Client) // nil gives the error for all others
		if child, err = launcher.Spawn(ctx, command); err == nil {
			err = child.NameJob(c.World.Self.Job)
		}
		if err == nil {
			err = meetChild(ctx, child, ours, learn)
		}
		return meet.Meeting{Confirmed: err == nil}, named(err)
	}
	merged, err := mergeSealed(ctx, c, root, true, contact, func(ctx context.Context) error { return named(child.Keep(ctx)) })
	if err != nil {
		child.CallOff(err)
	}
	return merged, err
}

func commandOf(n int, argv []string) (pmi.Command, error) {
	const maxRanks = 1 << 20
	switch nul := slices.IndexFunc(argv, func(arg string) bool { return strings.Contains(arg, "\x00") }); {
	case n < 1 || n > maxRanks:
		return pmi.Command{}, comm.Invalid("cannot spawn %d ranks: want 1 to %d", n, maxRanks)
	case len(argv) == 0 || argv[0] == "":
		return pmi.Command{}, comm.Invalid("argv names no program")
	case nul >= 0:
		return pmi.Command{}, comm.Invalid("argv[%d] has a NUL byte", nul)
	}
	dir, err := os.Getwd()
	if err != nil {
		err = fmt.Errorf("working folder: %w", err)
	}
	return pmi.Command{Ranks: n, Dir: dir, Args: argv}, err
}

func meetChild(ctx context.Context, child *pmi.Spawn, ours meet.Hello, learn func(meet.Hello) error) error {
	ours.Meeting = rand.Uint64()
	if err := child.Post(parentTopic, encode(ours)); err != nil {
		return err
	}
	if _, err := hear(ctx, child, childTopic, learn); err != nil {
		return err
	}
	return child.Post(learntTopic, nil)
}

func hear(ctx context.Context, other *pmi.Spawn, topic string, learn func(meet.Hello) error) (meet.Hello, error) {
	data, err := other.Await(ctx, topic)
	if err != nil {
		return meet.Hello{}, err
	}
	theirs, err := decode[meet.Hello](data)
	if err != nil {
		return theirs, err
	}
	return theirs, learn(theirs)
}

// Parent merges the world of a spawned job behind the ranks that spawned it. For any other job
// it returns nil. If they do not join, the parent gets the error, and this process ends.
func Parent(world *comm.Comm) *comm.Comm {
	w := world.World
	if w.Parent == nil {
		return nil
	}
	contact := func(ctx context.Context, ours meet.Hello, learn func(meet.Hello) error) (meet.Meeting, error) {
		theirs, err := hear(ctx, w.Parent, parentTopic, learn)
		if ours.Meeting = theirs.Meeting; err == nil {
			err = w.Parent.NameJob(w.Self.Job)
		}
		if err == nil {
			err = w.Parent.Post(childTopic, encode(ours))
		}
		if err == nil {
			_, err = w.Parent.Await(ctx, learntTopic)
		}
		return meet.Meeting{Confirmed: err == nil}, err
	}
	merged, err := mergeSealed(context.Background(), world, 0, false, contact, w.Parent.AwaitKeep)
	if err != nil {
		w.Parent.CallOff(err)
		_ = w.Close() // or Hydra would end the parent too
		w.Exit(0)
	}
	return merged
}
