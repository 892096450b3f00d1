#!/usr/bin/env bash
# One message of 4 GiB + 1 arrives intact, by RDMA and in fragments. It needs 9 GiB of memory.
set -euo pipefail
go test -count=1 -tags huge -run '^TestHuge' ./mpi
