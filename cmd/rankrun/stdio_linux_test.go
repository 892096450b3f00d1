package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/rankwire/rankwire/internal/launch/control"
)

func TestLinesOfAnyLengthStayWhole(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		lengths := strings.Repeat("1,80,5000,", 50) + "3000000,70000"
		got := make([][]string, 4)
		for _, line := range start("-n", "4", "--tag-output", "rank", "lines", lengths).finish(0).lines() {
			digit := line[1:2]
			require.Equal(t, len(line)-4, strings.Count(strings.TrimPrefix(line, "["+digit+"] "), digit), "a mixed line")
			got[digit[0]-'0'] = append(got[digit[0]-'0'], strconv.Itoa(len(line)-4))
		}
		for _, rank := range got {
			assert.Equal(t, lengths, strings.Join(rank, ","))
		}
	})
}

func TestInputAndOutputArriveByteForByte(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		data := make([]byte, 6<<20)
		rand.Read(data)
		r := start("-n", "3", "--stdin", "2", "cat")
		r.Stdin = bytes.NewReader(data)
		assert.True(t, bytes.Equal(data, r.finish(0).stdout.Bytes()))
	})
}

func TestOnlyRankZeroReadsInput(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		for flags, want := range map[string]string{"-l": "[0] text\n", "--stdin=none": ""} {
			r := start("-n", "3", flags, "cat")
			r.Stdin = strings.NewReader("text\n")
			assert.Equal(t, want, r.finish(0).stdout.String())
		}
	})
}

func TestUnreadInputNeitherBlocksTheJobNorIsConsumed(t *testing.T) {
	t.Parallel()
	read, write, err := os.Pipe()
	require.NoError(t, err)
	defer read.Close()
	fmt.Fprint(write, "for the next command")
	r := newTrial(t, "-n", "2", "true")
	r.Stdin = read
	r.finish(0)
	write.Close()
	left, err := io.ReadAll(read)
	require.NoError(t, err)
	assert.Equal(t, "for the next command", string(left))
}

func TestAClosedOutputEndsTheJobQuietly(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		r := start("-n", "2", "yes")
		output := r.follow()
		output.expect("y\n")
		output.file.Close()
		assert.Empty(t, r.finish(141).stderr.String())
	})
}

func TestOutputThatCannotBeStoredFailsTheJob(t *testing.T) {
	t.Parallel()
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	require.NoError(t, err)
	defer full.Close()
	r := newTrial(t, "-n", "1", "printf", "result")
	r.Stdout = full
	assert.Equal(t, 1, strings.Count(r.finish(1).stderr.String(), "no space left on device"))
}

func TestAStalledReaderDoesNotKeepTheJobFromEnding(t *testing.T) {
	everywhere(t, func(t *testing.T, start func(...string) *trial) {
		r := start("-n", "2", "yes")
		r.follow().expect("y\n")
		require.NoError(t, r.Process.Signal(syscall.SIGTERM))
		r.finish(143)
	})
}

// onTerminal starts the trial in the foreground of a new terminal.
func (r *trial) onTerminal() *transcript {
	r.t.Helper()
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	require.NoError(r.t, err)
	require.NoError(r.t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	require.NoError(r.t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(r.t, err)
	defer terminal.Close()
	r.Stdin, r.Stdout, r.Stderr = terminal, terminal, terminal
	r.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	require.NoError(r.t, r.Start())
	return newTranscript(r.t, os.NewFile(uintptr(fd), "terminal"))
}

func TestATerminalShowsPromptsAndTakesAnswers(t *testing.T) {
	everywhere(t, func(_ *testing.T, start func(...string) *trial) {
		r := start("-n", "2", "sh", "-c", `[ $PMI_RANK = 1 ] || { printf 'name? '; read name; echo "hello $name"; cat; }`)
		terminal := r.onTerminal()
		terminal.expect("name? ")
		fmt.Fprint(terminal.file, "you\n")
		terminal.expect("hello you")
		fmt.Fprint(terminal.file, "\x04")
		r.finish(0)
	})
}

func TestCtrlCReachesEachRank(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "-n", "2", "rank", "trap")
	terminal := r.onTerminal()
	terminal.expect("ready", "ready")
	fmt.Fprint(terminal.file, "\x03")
	terminal.expect("caught interrupt", "caught interrupt", "rankrun: the job was ended by signal 2 (SIGINT)")
	r.finish(130)
}

func TestABackgroundJobLeavesTheTerminalToTheShell(t *testing.T) {
	t.Parallel()
	r := newTrial(t)
	r.Path, r.Args = "/bin/sh", []string{"sh", "-mc", `rankrun -n 1 sh -c 'echo ready; read a; echo "rank got $a"' & read b; echo "shell got $b"; fg`}
	terminal := r.onTerminal()
	terminal.expect("ready\r\n")
	fmt.Fprint(terminal.file, "one\n")
	terminal.expect("shell got one")
	fmt.Fprint(terminal.file, "two\n")
	terminal.expect("rank got two")
	r.finish(0)
}

// srun may drop the last output of a task that has exited.
func TestARemoteAgentStaysUntilItsLastFrameIsAnswered(t *testing.T) {
	t.Parallel()
	r := newTrial(t, control.AgentFlag, control.Remote)
	stdin, err := r.StdinPipe()
	require.NoError(t, err)
	out := r.follow()
	out.expect(control.Greeting, "\n")
	conn := control.NewConn()
	conn.Send(control.Frame{Kind: control.Kill})
	conn.Close()
	conn.Transmit(stdin)
	require.ErrorIs(t, conn.Receive(out.reader, func(control.Frame) {}), io.EOF)
	_, err = out.reader.ReadByte()
	require.NoError(t, err, "a ping after Done")
	require.NoError(t, stdin.Close())
	r.finish(0)
}
