#!/bin/bash
# Starts 64 and then 256 ranks on this machine, and bounds what any one of them holds.
set -euo pipefail
source ci/lib.sh

apt_install iproute2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go build -o "$work/" ./cmd/rankrun ./ci/cluster/meet

# Memory is in KiB. Where ranks outnumber CPUs, one leads up to 64 others through a barrier,
# and has a connection to each: a socket, and for shm a doorbell too.
cat >"$work/bounds" <<END
resident 16384
anonymous 4096
threads 16
descriptors 192
sockets 96
END

# measure RANKS BTL [FLAG]: one CPU and no huge pages make the figures alike on any machine.
measure() {
  local cpu
  cpu=$(grep -oP '^Cpus_allowed_list:\s*\K\d+' /proc/self/status)
  GOMAXPROCS=2 GODEBUG=disablethp=1 taskset -c "$cpu" unshare --net sh -ec 'ip link set lo up; exec "$@"' sh \
    "$work/rankrun" -n "$1" --btl "$2" --timeout 5m "$work/meet" -footprint "${@:3}" </dev/null >"$work/$1"
  grep -qx "a world of $1 met" "$work/$1" || { echo "unexpected output: $(cat "$work/$1")" >&2; exit 1; }
}

# judge: fails if a figure passes its bound, or if four times the ranks add more than a quarter
# to it. Six more are allowed, since Go starts threads as it sees fit.
judge() {
  local name bound small large fault status=0
  while read -r name bound; do
    small=$(grep -oP "^$name \K\d+" "$work/64") && large=$(grep -oP "^$name \K\d+" "$work/256") || return
    fault=
    ((small <= bound && large <= bound)) || fault+=' OVER ITS BOUND'
    ((large <= small + small / 4 + 6)) || fault+=' GROWS'
    printf '  %-11s %5d at 64 ranks, %5d at 256, of %5d%s\n' "$name" "$small" "$large" "$bound" "$fault"
    [[ -z $fault ]] || status=1
  done <"$work/bounds"
  return $status
}

for btl in cci-tcp shm; do
  echo "the most that a rank holds, over $btl:"
  measure 64 $btl
  measure 256 $btl
  judge
done

measure 256 shm -routes
judge >"$work/verdict" || true
if ! grep -q 'sockets .* OVER ITS BOUND GROWS' "$work/verdict"; then
  echo "a rank that connects to all others was missed: $(cat "$work/verdict")" >&2
  exit 1
fi
echo "a rank that connects to all others is caught"
