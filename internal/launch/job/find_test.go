package job

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDotDotLeadsWhereTheKernelWouldGo(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(root+"/scratch/run/sub", 0o700))
	require.NoError(t, os.Symlink("scratch/run", root+"/link"))
	for name, want := range map[string]string{"": "/link", "./a": "/link/a", "sub/../a": "/link/a", "..": "/scratch", "../bin/a": "/scratch/bin/a"} {
		assert.Equal(t, root+want, Within(root+"/link", name), name)
	}
}
