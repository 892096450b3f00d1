#!/bin/bash
# Captures the packets of jobs between two network namespaces. A known payload must be in them
# without encryption, and not with it. Given an argument, it checks the build with those tags.
set -euo pipefail

if [[ ${1-} != inside ]]; then
  source ci/lib.sh
  apt_install iproute2 tcpdump
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  go build -tags "${1-}" -o "$work/" ./cmd/rankrun ./ci/payload
  # In namespaces of its own, nothing reaches the machine's network or outlives the stage.
  unshare --net --mount --pid --fork --kill-child --mount-proc "$BASH" "$0" inside "$work"
  if [[ -z ${1-} ]]; then
    echo "== some tests of package mpi, inside TLS"
    RANKWIRE_ENCRYPT=on RANKWIRE_BTL=cci-tcp RANKWIRE_IF_INCLUDE=lo go test -short -count=1 -run 'EverySize|Join|WindowAccesses|BetweenProcesses' ./mpi
  fi
  exit
fi
cd "$2"
mount -t tmpfs none /run

fail() { echo "$*" >&2; exit 1; }
on() { ip netns exec "$@"; }
run() { on "$1" ./rankrun --timeout 60 "${flags[@]}" "${@:2}"; }

# await TEXT FILE: waits for the capture to write that.
await() {
  local deadline=$((SECONDS + 60))
  until grep -aqs "$1" "$2"; do
    ((SECONDS < deadline)) || fail "no \"$1\" in $2: $(cat log)"
    sleep 0.01
  done
}

# capture INTERFACE ADDRESS COMMAND...: leaves what crosses that interface of host a in the file packets.
capture() {
  rm -f packets log
  ip netns exec a tcpdump -i "$1" -n -U --immediate-mode -B 65536 -Z root -w - >packets 2>log &
  local tcpdump=$!
  await 'listening on' log
  "${@:3}"
  on a bash -c "echo end of capture >/dev/udp/$2/9"
  await 'end of capture' packets
  kill -TERM $tcpdump
  wait $tcpdump
  grep -q '^0 packets dropped by kernel' log || fail "the capture is not whole: $(cat log)"
  (($(stat -c %s packets) > 1 << 20)) || fail "the job's data did not cross $1"
}

two_hosts() { ./rankrun --timeout 60 "${flags[@]}" --launch-agent 'ip netns exec' -H a:2,b:2 ./payload; }
one_host() { run a -n 2 --btl cci-tcp ./payload; }

joined() {
  local address listener
  coproc run a -n 2 ./payload listen 10.0.0.1:0
  listener=$COPROC_PID
  read -r address <&"${COPROC[0]}"
  run b -n 2 ./payload dial "$address"
  wait "$listener"
}

coordinated() {
  local job=(env "RANKWIRE_ENCRYPT=$encrypt" RANKWIRE_COORDINATOR=10.0.0.1:7000 RANKWIRE_SIZE=2 "RANKWIRE_SECRET=the secret of a test job")
  on b "${job[@]}" RANKWIRE_RANK=1 timeout 60 ./payload &
  on a "${job[@]}" RANKWIRE_RANK=0 timeout 60 ./payload
  wait $!
}

for host in a b; do
  ip netns add $host
  ip -n $host link set lo up
done

echo "== one host, with only loopback"
flags=()
run a -n 3 ./payload

ip link add wire netns a type veth peer name wire netns b
number=0
for host in a b; do
  ip -n $host address add 10.0.0.$((++number))/24 dev wire
  ip -n $host link set dev wire up
done

for encrypt in off on; do
  [[ $encrypt == off ]] || flags=(--encrypt)
  for job in two_hosts one_host joined coordinated; do
    echo "== $job, with encryption $encrypt"
    if [[ $job == one_host ]]; then capture lo 127.0.0.1 $job; else capture wire 10.0.0.2 $job; fi
    for text in 'known payload 1;' 'known payload 65536;'; do
      if grep -aq "$text" packets; then found=off; else found=on; fi
      [[ $found == "$encrypt" ]] || fail "by \"$text\" in the packets, encryption is $found"
    done
    ! grep -aq 'known note' packets || fail "the dialler's note is in the clear"
  done
done
