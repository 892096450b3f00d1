#!/usr/bin/env bash
# Checks that a small message crosses just the Go files that docs/architecture.md names for it.
# This stage only computes.
set -euo pipefail
module=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

RANKWIRE_BTL=shm go test -count=1 ./mpi -run TestSmallMessagesArriveInTurn \
  -covermode=count -coverpkg "$module/..." -coverprofile "$work/counts" >/dev/null
# What runs for a few of its 100,000 messages is not on their way: connecting, credit and ticks.
awk 'NR > 1 && $3 >= 50000 {sub(/:.*/, ""); print}' "$work/counts" | sed "s#^$module/##" | sort -u >"$work/crossed"
sed -n '/^## One message/,/^## Start/p' docs/architecture.md | grep -oP '^\| `\K[^`]+\.go' | sort -u | diff - "$work/crossed"
echo "a message crosses: $(xargs <"$work/crossed")"
