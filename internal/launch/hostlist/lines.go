package hostlist

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadLines passes on the lines of a file that people write, however it was saved, but for
// comments and blank lines. Errors name the kind of file, or the line.
func ReadLines(kind, path string, take func(line string) error) error {
	return ReadRawLines(kind, path, func(line string) error {
		if line, _, _ = strings.Cut(line, "#"); line == "" {
			return nil
		}
		return take(strings.TrimSpace(line))
	})
}

// ReadRawLines is ReadLines for a file in which "#" starts a comment only at the start of a line.
func ReadRawLines(kind, path string, take func(line string) error) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("%s %s: %w", kind, path, errors.Unwrap(err))
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	if err != nil {
		return fmt.Errorf("%s: %w", kind, err)
	}
	if len(text) > maxFileSize {
		return fmt.Errorf("%s: longer than the limit of %d MiB for a %s", path, maxFileSize>>20, kind)
	}
	number := 0
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))) {
		number++
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if err := take(line); err != nil {
			return fmt.Errorf("%s:%d: %w", path, number, err)
		}
	}
	return nil
}
