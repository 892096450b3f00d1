#!/bin/bash
# Runs jobs between two network namespaces: at MTU 1500, under loss, over two links,
# joined to each other, and beside addresses that lead nowhere.
set -euo pipefail

if [[ $# == 0 ]]; then
  source ci/lib.sh
  apt_install iproute2 nftables
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  go build -o "$work/" ./cmd/rankrun ./examples/mpi_ping ./examples/join
  # In namespaces of its own, nothing reaches the machine's network or outlives the stage.
  unshare --net --mount --pid --fork --kill-child --mount-proc "$BASH" "$0" "$work"
  exit
fi
cd "$1"
mount -t tmpfs none /run

fail() { echo "$*" >&2; exit 1; }
on() { ip netns exec "$@"; }

# measure TRANSPORT HOSTS ARGUMENT...: runs mpi_ping, whose rank 1 must be reached by TRANSPORT.
measure() {
  ./rankrun --timeout 60 --launch-agent 'ip netns exec' -H "$2" --map-by node ./mpi_ping -verify "${@:3}" | tee table
  awk -v want="$1" 'NR > 1 && $5 != want { exit 1 } END { if (NR < 2) exit 1 }' table || fail "that did not run over $1"
}

sent() { on a cat "/sys/class/net/$1/statistics/tx_bytes"; }

# drop HOST MATCH: drops incoming packets, in place of those that were dropped before.
drop() {
  on "$1" nft -f - <<END
flush ruleset
table inet lab { chain input { type filter hook input priority 0; $2 counter drop; }; }
END
}

expect_drops() { on "$1" nft list ruleset | grep 'counter packets [1-9]' >/dev/null || fail "$1 dropped nothing"; }

ip netns add a
ip netns add b

echo "== one host needs no network, not even loopback"
on a ./rankrun -n 2 ./mpi_ping -verify -sizes 8

for link in 0 1; do
  ip link add link$link netns a type veth peer name link$link netns b
  number=0
  for host in a b; do
    ip -n $host address add 10.0.$link.$((++number))/24 dev link$link
    # A veth would pass a whole batch as one packet, where a wire carries each alone.
    ip -n $host link set link$link mtu 1500 gso_max_segs 1 up
    ip -n $host link set lo up
  done
done

for btl in cci-tcp cci-sock; do
  echo "== $btl at MTU 1500"
  RANKWIRE_BTL=$btl RANKWIRE_IF_EXCLUDE=10.0.1.0/24 measure $btl a,b -sizes 0,8,1400,1500,64k,65k,1M
  RANKWIRE_BTL=$btl RANKWIRE_IF_INCLUDE=link0 measure $btl a,b -test stream -sizes 8,16k
done
(($(sent link1) < 10000)) || fail "the excluded link carried $(sent link1) bytes"
[[ $(on a nstat -asz IpFragCreates | awk 'NR == 2 { print $2 }') == 0 ]] || fail "datagrams were larger than the MTU"

echo "== cci-sock with 10% of datagrams lost"
for host in a b; do drop $host 'meta l4proto udp numgen random mod 100 < 10'; done
RANKWIRE_BTL=cci-sock measure cci-sock a,b -sizes 8,16k,1M
RANKWIRE_BTL=cci-sock measure cci-sock a,b -test stream -sizes 8,4k
for host in a b; do
  expect_drops $host
  on $host nft flush ruleset
done

for btl in cci-tcp cci-sock; do
  echo "== $btl over two links"
  before=("$(sent link0)" "$(sent link1)")
  RANKWIRE_BTL=$btl measure $btl a,b -sizes 2M
  bytes=($(($(sent link0) - before[0])) $(($(sent link1) - before[1])))
  echo "link0 carried ${bytes[0]} bytes, and link1 ${bytes[1]}"
  ((bytes[0] < 2 * bytes[1] && bytes[1] < 2 * bytes[0])) || fail "equal links should share the work"
done

echo "== shared memory and TCP in one job"
measure cci-tcp a:2,b:2 -test alltoall -sizes 8,128k
for host in a b; do
  (($(on $host cat /sys/class/net/lo/statistics/tx_bytes) < 10000)) || fail "the ranks of $host talked over loopback"
done

echo "== a job on each host, joined"
export JOIN_SECRET=$RANDOM-$RANDOM-of-two-jobs
coproc on a ./rankrun --timeout 60 -n 2 ./join listen 10.0.0.1:0
listener=$COPROC_PID
read -r _ _ address <&"${COPROC[0]}"
on b ./rankrun --timeout 60 -n 3 ./join dial "$address" | grep 'now 5, .* 10$'
wait "$listener"

# Both hosts have docker0's address. The first link swallows everything, so a dial
# that waited for it would take 30 s.
for host in a b; do
  ip -n $host link add docker0 type bridge
  ip -n $host address add 172.17.0.1/16 dev docker0
  ip -n $host link set docker0 up
  drop $host 'iifname link0'
done
for btl in cci-tcp cci-sock; do
  echo "== $btl beside a docker0 and a dead link"
  SECONDS=0
  RANKWIRE_BTL=$btl measure $btl a,b -sizes 8
  ((SECONDS < 10)) || fail "that took $SECONDS s"

  echo "== $btl with no address that works"
  (RANKWIRE_BTL=$btl RANKWIRE_IF_EXCLUDE=link1 RANKWIRE_KEEPALIVE=500ms measure $btl a,b -sizes 8) 2>errors && fail "the job ran"
  grep '172\.17\.0\.1:[0-9]*: not dialled.*10\.0\.0\.[12]:[0-9]*: no answer' errors || fail "the addresses are not listed in: $(cat errors)"
done
expect_drops b
