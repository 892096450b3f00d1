package job

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// FindExecutable returns the absolute path of a program. A bare name is sought in the
// folders of path and then, as mpirun does, in dir, where relative names start too.
func FindExecutable(name, path, dir string) (string, error) {
	folders, where := []string{"."}, ""
	if !strings.Contains(name, "/") {
		folders, where = append(filepath.SplitList(path), "."), " in PATH or the working folder"
	}
	err := fmt.Errorf("cannot run %s: %w%s", name, fs.ErrNotExist, where)
	for _, folder := range folders {
		file, absErr := filepath.Abs(Within(Within(dir, folder), name))
		if absErr != nil {
			return "", absErr
		}
		if info, statErr := os.Stat(file); statErr != nil || info.IsDir() && where != "" {
			continue
		}
		if _, lookErr := exec.LookPath(file); lookErr == nil {
			return file, nil
		}
		err = fmt.Errorf("cannot run %s: %s is not an executable file", name, file)
	}
	return "", err
}

// Within returns where name leads from dir.
func Within(dir, name string) string {
	if dir != "" && !filepath.IsAbs(name) {
		name = dir + "/" + name
	}
	// Behind a symbolic link, ".." is not the folder that the text suggests. Otherwise links
	// stay as they are, since other hosts may lack them.
	if i := strings.LastIndex(name+"/", "/../"); i >= 0 {
		suggested, _ := filepath.EvalSymlinks(filepath.Clean(name[:i+3]))
		if parent, err := filepath.EvalSymlinks(name[:i+3]); err == nil && parent != suggested {
			return filepath.Join(parent, name[i+3:])
		}
	}
	return filepath.Clean(name)
}

// ExitCode returns a shell's code for a program that could not be run.
func ExitCode(err error) int {
	if errors.Is(err, fs.ErrNotExist) {
		return 127
	}
	return 126
}
