//go:build unix

package launcher

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/internal/launch/console"
	"github.com/rankwire/rankwire/internal/launch/control"
	"github.com/rankwire/rankwire/internal/launch/job"
)

func isTerminal(fd int) bool {
	_, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ) // this request has one name on every Unix
	return err == nil
}

func (r *run) newConsole() *console.Console {
	in, _ := os.Stdin.Stat()
	out, _ := os.Stdout.Stat()
	errs, _ := os.Stderr.Stat()
	watched := [2]bool{isTerminal(syscall.Stdout), isTerminal(syscall.Stderr)}
	answered := isTerminal(syscall.Stdin) || in != nil && in.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0
	alone := len(r.placement.Host) == 1
	return console.New(console.Config{
		Writers: [2]io.Writer{os.Stdout, os.Stderr},
		Shared:  os.SameFile(out, errs),
		Tag:     r.spec.TagOutput,
		Label:   label,
		Prompts: func(rank int, stream console.Stream) bool {
			return alone && rank == 0 || watched[stream] || answered && rank == r.spec.Stdin
		},
		Failed: func(_ console.Stream, err error) { r.events.Put(func() { r.outputFailed(err) }) },
	})
}

func (r *run) output(h *host, stream console.Stream, f control.Frame) {
	if len(f.Data) == 0 {
		r.console.End(r.process(f.Rank), stream)
		return
	}
	r.console.Write(r.process(f.Rank), stream, f.Data, func() { h.send(control.Frame{Kind: control.Credit}) })
}

func (r *run) outputFailed(err error) {
	r.blameRank()
	if errors.Is(err, syscall.EPIPE) {
		r.fail(128+int(syscall.SIGPIPE), "") // as quiet as any command before "| head"
		return
	}
	message := "the ranks' output is lost: " + err.Error()
	if r.phase == concluded {
		_, _ = os.Stderr.WriteString(prefix + message + "\n") // the console has had its last line
	}
	r.fail(1, message)
}

// input relays standard input to the rank that reads it.
type input struct {
	host     *host
	window   chan struct{} // holds a token for each frame without credit
	terminal bool
}

// newInput returns nil if the rank can have the descriptor itself, which is better: it can
// seek, and what it does not read stays for the next command. A terminal is relayed,
// because job control does not apply to the agent's session.
func (r *run) newInput() *input {
	if r.spec.Stdin == job.NoStdin {
		return nil
	}
	h, terminal := r.hostOf(r.spec.Stdin), isTerminal(syscall.Stdin)
	if h == r.local && !terminal {
		return nil
	}
	return &input{h, make(chan struct{}, control.Window), terminal}
}

func (in *input) credit() { <-in.window }

func (in *input) relay(failed func(error)) {
	for buffer := make([]byte, control.Chunk); ; {
		in.window <- struct{}{}
		in.await()
		n, err := os.Stdin.Read(buffer)
		if errors.Is(err, syscall.EAGAIN) {
			<-in.window
			continue
		}
		// nohup leaves an input that is open only for writing, and a terminal may hang up.
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, syscall.EBADF) && !in.terminal {
			failed(err)
			return
		}
		in.host.send(control.Frame{Kind: control.Input, Data: append([]byte(nil), buffer[:n]...)})
		if n == 0 {
			return
		}
	}
}

// await returns when there is input, and it is ours: in the background, what is typed is
// meant for the shell, and reading it would stop rankrun.
func (in *input) await() {
	for {
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(syscall.Stdin), Events: unix.POLLIN}}, -1)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if !in.terminal {
			return
		}
		if group, err := unix.IoctlGetInt(syscall.Stdin, unix.TIOCGPGRP); err != nil || group == unix.Getpgrp() {
			return
		}
		time.Sleep(100 * time.Millisecond) // no signal says that a running job is now in the foreground
	}
}
