#!/usr/bin/env bash
# Finds every fuzz target, and runs each on new inputs: 2,000, or for as long as FUZZTIME says.
# This stage only computes.
set -euo pipefail
source ci/lib.sh

apt_install gcc libc6-dev libucx-dev iproute2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The source is searched, so that a target which a build tag hides fails and is not missed.
declare -A targets
while IFS=: read -r file name; do
  targets[${file%/*}]+=" $name"
done < <(grep -roP --include='*_test.go' --exclude-dir=testdata '^func \KFuzz\w*(?=\(\w+ \*testing\.F\))' .)
((${#targets[@]})) || { echo "no fuzz target was found" >&2; exit 1; }

# fuzz PACKAGE TARGET: runs in a network namespace that has only loopback.
fuzz() (
  cd "$1"
  if unshare --net sh -ec 'ip link set lo up; exec "$@"' sh "$work/test" -test.run '^$' -test.fuzz "^$2\$" \
    -test.fuzztime "${FUZZTIME:-2000x}" -test.fuzzminimizetime 10x -test.parallel 1 -test.fuzzcachedir "$work/corpus/$1" \
    >"$work/log" 2>&1 && executions=$(grep -oP 'execs: \K[1-9]\d*(?=.*new interesting)' "$work/log" | tail -n 1); then
    echo "$1 $2: $executions inputs"
  else
    echo "FAIL: $1 $2 failed, or did not run with coverage" >&2
    cat "$work/log" >&2
    grep -oP 'Failing input written to \K.*' "$work/log" | xargs -r cat >&2
    return 1
  fi
)

status=0
for package in $(printf '%s\n' "${!targets[@]}" | sort); do
  # -fuzz would instrument Go's library too, and compiling that takes longer than all the runs.
  go test -c -vet=off -tags ucx -gcflags=./...=-d=libfuzzer -ldflags=-w -o "$work/test" "$package"
  for target in ${targets[$package]}; do
    fuzz "$package" "$target" || status=1
  done
done
exit $status
