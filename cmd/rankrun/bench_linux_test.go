package main

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkEmptyJob times whole jobs, from starting rankrun to its exit. Those of true,
// which has no MPI, show the launcher's share.
func BenchmarkEmptyJob(b *testing.B) {
	bin := b.TempDir()
	output, err := exec.Command("go", "build", "-o", bin, ".", "./testdata/empty", "../../examples/hello").CombinedOutput()
	require.NoError(b, err, "%s", output)
	for _, program := range []string{filepath.Join(bin, "empty"), filepath.Join(bin, "hello"), "true"} {
		for _, ranks := range []string{"2", "64"} {
			b.Run(filepath.Base(program)+"/ranks="+ranks, func(b *testing.B) {
				for b.Loop() {
					require.NoError(b, exec.Command(filepath.Join(bin, "rankrun"), "-n", ranks, program).Run())
				}
				b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N), "ms/job")
			})
		}
	}
}
