//go:build unix

package agent

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/rankwire/rankwire/internal/launch/control"
)

// build is a running "go build". The agent runs it, not rankrun, so that neither the
// compiler nor its files outlast a killed rankrun.
type build struct {
	program int
	name    string
	folder  string
}

// folder returns a temporary folder for one program's files.
func (a *agent) folder(program int) (string, error) {
	if a.scratch == "" {
		scratch, err := os.MkdirTemp("", "rankwire-")
		if err != nil {
			return "", fmt.Errorf("no temporary folder (set TMPDIR): %w", err)
		}
		if a.scratch, err = filepath.Abs(scratch); err != nil {
			return "", err
		}
		a.conn.Send(control.Frame{Kind: control.Scratch, Data: []byte(a.scratch)})
	}
	folder := filepath.Join(a.scratch, strconv.Itoa(program))
	return folder, os.MkdirAll(filepath.Join(folder, "bin"), 0o700)
}

func (a *agent) build(program int, data []byte) error {
	p, err := control.Decode[control.Package](data)
	if err != nil {
		return err
	}
	tool, err := exec.LookPath("go")
	if err != nil {
		return failure{127, fmt.Errorf("cannot build %s: %w", p.Name, err)}
	}
	folder, err := a.folder(program)
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(folder, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	// Given a folder, go names the executable and refuses a package that is not main.
	args := []string{"go", "build", "-buildvcs=false", "-o", filepath.Join(folder, "bin") + "/"}
	if p.Tags != "" {
		args = append(args, "-tags", p.Tags)
	}
	env := merge(os.Environ(), p.Env, []string{"PWD=" + p.Dir, "GOTMPDIR=" + folder, "TMPDIR=" + folder})
	pid, err := a.spawn(command{tool, append(args, p.Target), env, p.Dir}, nil, log, log, nil)
	if err != nil {
		return fmt.Errorf("cannot build %s: %s: %w", p.Name, tool, err)
	}
	a.builds[pid] = build{program, p.Name, folder}
	return nil
}

func (a *agent) built(b build, status syscall.WaitStatus) error {
	bin := filepath.Join(b.folder, "bin")
	if files, _ := os.ReadDir(bin); status == 0 && len(files) == 1 {
		a.conn.Send(control.Frame{Kind: control.Built, Value: b.program, Data: []byte(filepath.Join(bin, files[0].Name()))})
		return nil
	}
	log, err := os.ReadFile(filepath.Join(b.folder, "log"))
	if err != nil {
		return err
	}
	return fmt.Errorf("cannot build %s:\n%s", b.name, bytes.TrimSpace(log))
}

// store appends a piece to a program's executable.
func (a *agent) store(program int, piece []byte) error {
	if a.shipped[program] == nil {
		folder, err := a.folder(program)
		if err != nil {
			return err
		}
		file, err := os.OpenFile(filepath.Join(folder, "incoming"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
		if err != nil {
			return err
		}
		a.shipped[program] = file
	}
	_, err := a.shipped[program].Write(piece)
	return err
}

// install gives a stored executable the name that it had, and returns its path.
func (a *agent) install(program int, name string) (string, error) {
	file := a.shipped[program]
	if file == nil {
		return "", failure{126, fmt.Errorf("cannot run %s: the file is empty", name)}
	}
	if err := file.Close(); err != nil {
		return "", err
	}
	path := filepath.Join(filepath.Dir(file.Name()), "bin", filepath.Base(name))
	return path, os.Rename(file.Name(), path)
}
