#!/usr/bin/env bash
# Runs the main tests as a user who is not root, with the usual limit on open files.
# The kernel exempts root from several limits.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"

# Go and its cache stay root's, so the tests get what they would build.
go build -o "$work" ./cmd/rankrun
cat >"$work/as-nobody" <<'END'
#!/bin/sh
set -e
own=$(mktemp -d)
trap 'rm -rf "$own"' EXIT
cp "$1" "$own/test"
shift
chown -R nobody "$own"
ulimit -n 1024
HOME=$own TMPDIR=$own setpriv --reuid=nobody --regid=nogroup --clear-groups "$own/test" "$@"
END
chmod +x "$work/as-nobody"
export JOBTEST_RANKRUN=$work/rankrun
go test -count=1 -exec "$work/as-nobody" -short ./btl/{shm,cci} ./mpi/... ./launcher ./internal/{launch/agent,boot/...,mem/...,rank/wireup}
go test -count=1 -exec "$work/as-nobody" ./internal/test/chaos -run 'DeadRank|Deadlines|Soak'
