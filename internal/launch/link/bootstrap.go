//go:build unix

package link

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/proctree"
	"github.com/rankwire/rankwire/internal/platform"
)

// bootstrap turns a remote shell into an agent or a relay. The script goes to the shell's input, so
// it does not matter which shell the user logs in with, nor whether the launch agent
// joins its arguments as ssh does. Nothing follows the script until it has answered,
// since a shell may read ahead.
type bootstrap struct {
	script     string
	executable []byte
}

const (
	sendExecutable = "rankwire: send the agent"

	findScript = `{
for agent in %[1]s "$(command -v rankrun)"; do [ -x "$agent" ] && exec "$agent" ` + control.AgentFlag + ` %[2]s; done
echo 'rankrun is neither at the same path there nor in PATH: install it, or use --preload-binary' >&2
exit 127
}
`
	preloadScript = `{
echo '` + sendExecutable + `'
agent=$(mktemp) || exit
trap 'rm -f "$agent"' EXIT
trap exit HUP TERM PIPE
head -c %[1]d >"$agent" && [ "$(wc -c <"$agent")" -eq %[1]d ] && chmod 700 "$agent" || exit
[ -x "$agent" ] || { echo "programs cannot run from ${TMPDIR:-/tmp}: set TMPDIR there" >&2; exit 126; }
%[3]s ` + control.AgentFlag + ` %[2]s
exit
}
`
	// On Linux the agent runs from an open descriptor, with its file already removed.
	// Elsewhere the shell stays, to remove the file.
	runRemoved = `exec 9<"$agent"; rm -f "$agent"; exec /proc/self/fd/9`
	runInPlace = `"$agent"`
)

func (s *Starter) bootstrap(t control.Target) (_ bootstrap, err error) {
	role := shellquote.Join(t.Role)
	switch {
	case t.Route == control.Direct:
		return bootstrap{}, nil
	case !t.Preload:
		return bootstrap{script: fmt.Sprintf(findScript, shellquote.Join(t.Path), role)}, nil
	case s.executable == nil:
		var self string
		if self, err = proctree.Executable(); err == nil {
			s.executable, err = os.ReadFile(self)
		}
	}
	run := runRemoved
	if platform.Portable {
		run = runInPlace
	}
	return bootstrap{fmt.Sprintf(preloadScript, len(s.executable), role, run), s.executable}, err
}

// greet takes the stream from its start to the agent's first frame.
func (b bootstrap) greet(w io.Writer, r *bufio.Reader) error {
	// If a write fails, the process has gone, and what it said on its way out tells more.
	if b.script != "" {
		_, _ = io.WriteString(w, b.script)
	}
	// Login scripts may print first, and need not end their line.
	for {
		text, err := r.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		line := strings.TrimSuffix(string(text), "\n")
		if strings.HasSuffix(line, sendExecutable) {
			_, _ = w.Write(b.executable)
		} else if _, version, ok := strings.Cut(line, control.Greeting); ok {
			if version != control.Version {
				return fmt.Errorf("its rankrun speaks protocol %q and this one %q: install the same version, or use --preload-binary",
					version, control.Version)
			}
			return nil
		}
	}
}
