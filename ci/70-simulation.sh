#!/usr/bin/env bash
# Simulates 1,000 seeds and 1,024 ranks. Then it plants faults, which the simulation must find.
# This stage only computes.
set -euo pipefail
GOGC=400 go test -count=1 ./pml -run 'TestSimulat|TestManyRanks' -seeds 1000 -ranks 1024

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# plant WHAT FILE SED-SCRIPT: compiles the tests with an edited copy of FILE.
plant() {
  sed "$3" "$2" >"$work/planted.go"
  if cmp -s "$2" "$work/planted.go"; then
    echo "cannot plant \"$1\": $2 has changed" >&2
    return 1
  fi
  printf '{"Replace": {"%s": "%s"}}' "$2" "$work/planted.go" >"$work/overlay.json"
  go test -c -overlay "$work/overlay.json" -o "$work/pml.test" ./pml
  if "$work/pml.test" -test.run 'TestSimulation$|TestSimulated' -test.failfast -seeds 2000 >"$work/log"; then
    echo "the simulation missed \"$1\"" >&2
    return 1
  fi
  echo "found \"$1\" at $(grep -o -- '-seed [0-9]*' "$work/log")"
}

plant "only half of the kept frames are sent again" pml/replay.go 's/p.unsent, p.unsentEnd = p.copies.Len(), /p.unsent, p.unsentEnd = p.copies.Len()\/2, /'
plant "a sender lets go of its buffer before the FIN" pml/rendezvous.go 's/t.parts == 0 && t.finished/t.parts == 0/'
plant "the fast path passes a message that is waiting" pml/match.go 's/m.vacant = (m.isEmpty() || m.findMessage(k) == nil) &&/m.vacant =/'
plant "a new root does not repeat the verdict" pml/agree.go 's/if a.ballot == 0 && absent != nil/if absent != nil/'
plant "a revocation stops at a rank that has closed" pml/relay.go 's/answer.kind = kindNotRelayed/answer.kind = kindRelayed/'
plant "an overtaken receive is posted again" pml/deadline.go 's/earlier.overtaken = true/earlier.overtaken = false/'
