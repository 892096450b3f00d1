#!/usr/bin/env bash
# Compiles mpi and mpitest for other systems.
# This stage only computes.
set -euo pipefail
for os in darwin windows; do
  GOOS=$os go build -gcflags='all=-N -l' ./mpi ./mpi/mpitest # unoptimised is quicker
done
