#!/bin/bash
# Starts 16 and then 256 ranks on this machine, and prints the time and memory that they take.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go build -o "$work/" ./cmd/rankrun ./ci/cluster/meet

for ranks in 16 256; do
  job=("$work/rankrun" -n "$ranks" --timeout 60 "$work/meet")
  start=${EPOCHREALTIME/[.,]/}
  output=$("${job[@]}" </dev/null)
  took=$((${EPOCHREALTIME/[.,]/} - start))
  [[ $output == "a world of $ranks met" ]] || { echo "unexpected output: $output" >&2; exit 1; }
  memory=$("${job[@]}" -memory </dev/null | grep holds)
  echo "$ranks ranks: $((took / 1000)) ms, $((took / ranks)) us a rank; $memory"
done
