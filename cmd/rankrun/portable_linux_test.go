//go:build portable

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPortableBuildRefusesToBind(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "-n", "1", "--bind-to", "core", "echo", "started").finish(1)
	assert.Contains(t, r.stderr.String(), "only on Linux")
	assert.Empty(t, r.stdout.String())
}

func TestPortableBuildBuildsPortablePrograms(t *testing.T) {
	t.Parallel()
	r := newTrial(t, "-n", "1", "./app")
	r.write("app/go.mod", "module app\n")
	r.write("app/main.go", "//go:build portable\n\n"+goProgram)
	assert.Equal(t, "built\n", r.finish(0).stderr.String())
}
