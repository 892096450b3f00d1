package pmi

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// Hydra takes PMI-1's spawn command, but tells nobody of a program that cannot start or that exits,
// and cannot pass every argument. So it is asked to run wrapper, with the spawn's id, the prefix
// of its names, and the folder and arguments in base64.
//
// If the program ends before it has answered the roll, wrapper reports that, and leaves in good
// order. If it fails later, wrapper aborts, since Hydra would end only the spawned job, and
// the others could wait for ever. It has no backslash, which Hydra would drop, and needs bash for a descriptor above 9.
const wrapper = `export ` + spawnedAs + `=$1; names=$2; shift 2; ` +
	`mapfile -d '' words < <(printf %s "$@" | base64 -d); ` +
	`cd -- "${words[0]}" 2>/dev/null; ` +
	`(PATH=$PATH:.; type -P -- "${words[1]}" >/dev/null) && ! type -P -- "${words[1]}" >/dev/null && words[1]=./${words[1]}; ` +
	`(exec -- "${words[@]:1}"); code=$?; ` +
	`trap '' PIPE; ask() { echo "cmd=$1" >&$PMI_FD && read -r -u $PMI_FD reply; } 2>/dev/null; ` +
	`ask "lookup_name service=${names}` + presentTopic + `$PMI_RANK" || exit $code; ` +
	`if [[ $reply == *port=` + present + `* ]]; then ((code)) && ask "abort exitcode=$code"; exit $code; fi; ` +
	`ask "publish_name service=${names}` + outcomeTopic + ` port=exit.$PMI_RANK.$code"; ask finalize; exit 0`

const (
	presentTopic = "present-" // and a rank
	present      = "yes"
	startTopic   = "start"

	// maxHydraCommand keeps a request well within Hydra's buffer, which it does not check.
	maxHydraCommand = 16 << 10
)

func (c *Client) underHydra() bool {
	return strings.HasPrefix(c.job, "kvs_") && os.Getenv("MPI_LOCALNRANKS") != ""
}

// askHydra returns once all the new ranks are in Init. None enters a barrier before that, since
// nothing could free it if another never came.
func (s *Spawn) askHydra(ctx context.Context, command Command) error {
	if _, err := exec.LookPath("bash"); err != nil {
		return fmt.Errorf("spawning under mpiexec needs bash: %w", err)
	}
	words := command.Dir + "\x00" + strings.Join(command.Args, "\x00") + "\x00"
	if len(words) > maxHydraCommand {
		return fmt.Errorf("the command has %d bytes, and under mpiexec the most is %d", len(words), maxHydraCommand)
	}
	args := []string{"--norc", "-c", wrapper, "rankwire-spawn", s.id, spawnPrefix(s.id)}
	for piece := range slices.Chunk(base64.StdEncoding.AppendEncode(nil, []byte(words)), pieceSize) {
		args = append(args, string(piece))
	}
	request := fmt.Sprintf("mcmd=spawn\nnprocs=%d\nexecname=bash\ntotspawns=1\nspawnssofar=1\n", command.Ranks)
	for i, arg := range args {
		request += fmt.Sprintf("arg%d=%s\n", i+1, arg)
	}
	request += fmt.Sprintf("argcnt=%d\npreput_num=0\ninfo_num=0\nendcmd\n", len(args))
	_, err := s.client.exchange("spawn", "spawn_result", func() error {
		_, err := io.WriteString(s.client.conn, request)
		return err
	})
	for rank := 0; rank < command.Ranks && err == nil; rank++ {
		err = s.await(ctx, presentTopic+strconv.Itoa(rank))
	}
	if err != nil {
		return err
	}
	return s.publish(startTopic, present)
}

func (s *Spawn) answerRoll() error {
	if err := s.publish(presentTopic+strconv.Itoa(s.client.rank), present); err != nil {
		return err
	}
	return s.await(context.Background(), startTopic)
}

func wrapperFailure(rank, code string) error {
	reason := "exited with code " + code + " before Init"
	switch code {
	case "126":
		reason = "cannot run it: it is not an executable file"
	case "127":
		reason = "cannot run it: file does not exist"
	}
	return spawnFailure{"rank " + rank + " " + reason, code}
}
