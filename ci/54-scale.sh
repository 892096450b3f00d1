#!/bin/bash
# Starts 16 and then 256 ranks on this machine, and prints the time and memory that they take.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go build -o "$work/" ./cmd/rankrun ./ci/cluster/meet

for ranks in 16 256; do
  job=("$work/rankrun" -n "$ranks" --timeout 60 "$work/meet")
  for _ in 1 2 3; do
    start=${EPOCHREALTIME/[.,]/}
    output=$("${job[@]}" </dev/null)
    echo $((${EPOCHREALTIME/[.,]/} - start))
    [[ $output == "a world of $ranks met" ]] || { echo "unexpected output: $output" >&2; exit 1; }
  done >"$work/times"
  median=$(sort -n "$work/times" | sed -n 2p)
  memory=$("${job[@]}" -memory </dev/null | grep holds)
  echo "$ranks ranks: $((median / 1000)) ms, $((median / ranks)) us a rank; $memory"
done
