package pmi

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A job and the one that it spawns talk through the launcher's published names, which all its jobs
// share. They poll, since a request that waited would hold up the rank's other requests.
//
// The name "outcome" is written once, by whoever is first: the parent, to keep the new job, or
// anyone who knows why it cannot join. Until it is kept, the new job's failure ends no other.
const (
	spawnCommand = "rankwire_spawn"
	// spawnKey has spawnVersion for its value, in a server that takes spawnCommand.
	spawnKey     = "rankwire-spawn"
	spawnVersion = "1"
	// jobKey has the id by which ranks know their job, once it has spawned or been spawned.
	jobKey = "rankwire-job"
	// spawnedAs holds the id of the spawn that started this process.
	spawnedAs = "PMI_SPAWNED_AS"

	requestTopic = "request" // the number of ranks, the folder and the arguments, with NULs between
	outcomeTopic = "outcome" // kept, or "off.CODE.REASON" in base64, or "exit.RANK.CODE" from Hydra's wrapper
	kept         = "kept"

	maxReason = 450
	maxPause  = 20 * time.Millisecond
)

// ErrNoSpawn is for a rank whose launcher, if it has one, starts no further ranks.
var ErrNoSpawn = fmt.Errorf("%w: spawning needs a launcher that can start more ranks: "+
	"run the program with rankrun of this release, or with MPICH's mpiexec", errors.ErrUnsupported)

// Command is a job to spawn. No text in it has a NUL.
type Command struct {
	Ranks int
	Dir   string
	Args  []string
}

// Spawn is one side of the talk between a job and the one that it has spawned.
type Spawn struct {
	client *Client
	id     string
}

func spawnPrefix(id string) string { return "rankwire-spawn" + spawnVersion + "-" + id + "-" }

// SpawnEnviron returns the variable that leads a spawned rank to its parent.
func SpawnEnviron(id string) string { return spawnedAs + "=" + id }

// Spawn asks the launcher to start a job. The caller must Keep it or CallOff.
func (c *Client) Spawn(ctx context.Context, command Command) (*Spawn, error) {
	s := &Spawn{c, rand.Text()}
	switch {
	case c == nil:
		return nil, ErrNoSpawn
	case c.underHydra():
		return s, s.askHydra(ctx, command)
	case !strings.HasPrefix(c.job, jobPrefix):
		return nil, ErrNoSpawn
	}
	if version, _ := c.get(spawnKey); version != spawnVersion {
		return nil, ErrNoSpawn
	}
	request := strings.Join(slices.Concat([]string{strconv.Itoa(command.Ranks), command.Dir}, command.Args), "\x00")
	if err := s.Post(requestTopic, []byte(request)); err != nil {
		return nil, err
	}
	_, err := c.call(spawnCommand, " id="+s.id, "spawn_result")
	return s, err
}

// Parent returns nil unless a job waits for this one to join it. Every rank calls it, before
// its first Barrier. An error comes with a Spawn, and says why that is off.
func (c *Client) Parent() (*Spawn, error) {
	s := &Spawn{c, os.Getenv(spawnedAs)}
	if c == nil || s.id == "" {
		return nil, nil
	}
	if outcome, _ := s.lookup(outcomeTopic); outcome == kept {
		return nil, nil // an earlier program of this rank's script has joined
	}
	if c.underHydra() {
		return s, s.answerRoll()
	}
	return s, nil
}

// NameJob tells the launcher this job's id, so that it can tell other jobs of ranks that die.
func (s *Spawn) NameJob(id uint64) error {
	if !s.client.keepGoing {
		return nil
	}
	_, err := s.client.call("put", " kvsname="+s.client.job+" key="+jobKey+" value="+strconv.FormatUint(id, 10), "put_result")
	return err
}

// Post publishes a value for the other side. A topic is written once.
func (s *Spawn) Post(topic string, value []byte) error {
	for i, piece := range slices.Backward(split(value)) { // the first tells that all are there
		if err := s.publish(pieceKey(topic, i), piece); err != nil {
			return err
		}
	}
	return nil
}

// Await returns what the other side Posts, or why the spawn is off.
func (s *Spawn) Await(ctx context.Context, topic string) ([]byte, error) {
	if err := s.await(ctx, topic); err != nil {
		return nil, err
	}
	return assemble(topic, s.lookup)
}

// Keep makes the new job's ranks count as any others, unless the spawn is off already.
func (s *Spawn) Keep(ctx context.Context) error {
	if err := s.publish(outcomeTopic, kept); err != nil && !errors.Is(err, errRefused) {
		return err
	}
	return s.AwaitKeep(ctx)
}

// AwaitKeep returns once the parent has called Keep, or the spawn is off.
func (s *Spawn) AwaitKeep(ctx context.Context) error { return s.await(ctx, outcomeTopic) }

// CallOff ends the new job, and tells the other side why. It does nothing after Keep, or to a nil Spawn.
func (s *Spawn) CallOff(why error) {
	if s != nil {
		_ = s.publish(outcomeTopic, offOutcome(1, why.Error())) // refused unless it is the first
	}
}

func (s *Spawn) await(ctx context.Context, topic string) error {
	for pause := 200 * time.Microsecond; ; pause = min(pause+pause/2, maxPause) {
		outcome, err := s.lookup(outcomeTopic)
		if err == nil && outcome != kept {
			return whyOff(outcome)
		}
		if topic != outcomeTopic {
			_, err = s.lookup(topic)
		}
		if !errors.Is(err, errRefused) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

func (s *Spawn) publish(topic, text string) error {
	_, err := s.client.call("publish_name", " service="+spawnPrefix(s.id)+topic+" port="+text, "publish_result")
	return err
}

func (s *Spawn) lookup(topic string) (string, error) {
	reply, err := s.client.call("lookup_name", " service="+spawnPrefix(s.id)+topic, "lookup_result")
	if err == nil && reply["port"] == "" {
		err = errRefused
	}
	return reply["port"], err
}

// offOutcome keeps both ends of a long reason, since the cause comes last.
func offOutcome(code int, reason string) string {
	if len(reason) > maxReason {
		reason = strings.ToValidUTF8(reason[:maxReason/2]+"…"+reason[len(reason)-maxReason/2:], "")
	}
	return "off." + strconv.Itoa(code) + "." + base64.RawURLEncoding.EncodeToString([]byte(reason))
}

// spawnFailure has an exit code as shells give them.
type spawnFailure struct{ reason, code string }

func (f spawnFailure) Error() string { return f.reason }

func (f spawnFailure) Is(target error) bool { return target == fs.ErrNotExist && f.code == "127" }

func whyOff(outcome string) error {
	kind, rest, _ := strings.Cut(outcome, ".")
	first, second, _ := strings.Cut(rest, ".")
	if kind == "exit" {
		return wrapperFailure(first, second)
	}
	reason, _ := base64.RawURLEncoding.DecodeString(second)
	return spawnFailure{string(reason), first}
}
