#!/bin/bash
# Kills ranks at random moments, over shm, cci-tcp and cci-sock.
set -euo pipefail

go test ./internal/test/chaos -count=1 -run RandomKills -v -kills 30 | grep -Ev '^(=== RUN|    --- PASS)'
