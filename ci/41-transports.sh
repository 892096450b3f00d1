#!/bin/bash
# Runs the tests of package mpi over each network transport.
set -euo pipefail

for btl in cci-tcp cci-sock; do
  echo "== $btl"
  ALL_RANK_COUNTS=1 RANKWIRE_BTL=$btl RANKWIRE_IF_INCLUDE=lo go test -short -count=1 ./mpi/...
done
