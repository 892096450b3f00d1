#!/bin/bash
# Runs the module on real verbs: UCX 1.22 over software RoCE, in a guest.
set -euo pipefail
source ci/ucx/lib.sh
source ci/ucx/boot.sh

echo "{\"Replace\": {\"btl/ucx/churn.go\": \"ci/ucx/testdata/churn.go\"}}" >"$work/overlay.json"
go build -o "$work/" ./cmd/rankrun
go build -tags ucx -overlay "$work/overlay.json" -o "$work/" ./examples/mpi_ping
go test -c -vet=off -tags ucx -overlay "$work/overlay.json" -o "$work/" ./mpi
go test -c -tags ucx,rdma -o "$work/" ./btl/ucx
cp ci/ucx/guest.sh "$work"
echo "$new_ucx" >"$work/library"
boot "$work/guest.sh"
