#!/usr/bin/env bash
# Tests the code that macOS gets, on Linux, and compiles for other systems.
set -euo pipefail
quick='-gcflags=all=-N -l' # unoptimised

echo "== -tags portable selects the files that macOS gets"
files() { go list -f '{{range .GoFiles}}{{$.ImportPath}}/{{.}}{{"\n"}}{{end}}' "$@" ./btl/... ./cmd/rankrun ./launcher ./mpi/... ./pml ./internal/... | grep -v /internal/test/; }
diff <(files -tags portable) <(GOOS=darwin files)

echo "== darwin and windows"
GOOS=darwin GOARCH=arm64 go vet ./...
GOOS=darwin GOARCH=arm64 go build -o /dev/null ./cmd/rankrun
GOOS=windows go build "$quick" ./mpi ./mpi/mpitest

echo "== tests"
go test -tags portable -vet=off -short ./btl/cci ./btl/cci/internal/{core,lanes} ./internal/boot/pmi ./internal/rank/{start,wireup} ./mpi/...
# With -short these would start no job.
go test -tags portable -vet=off ./cmd/rankrun -run 'Portable|Encrypt|Outlives|Leftovers|Signals|FailedFirst|Preload|Spawn|Stats|Input'
bash ci/42-encrypt.sh portable
