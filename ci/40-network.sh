#!/bin/bash
# Runs jobs between two network namespaces: at MTU 1500, under loss, over two links,
# joined to each other, beside addresses that lead nowhere, and through routers with a smaller MTU.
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

# Hosts c and d have jumbo frames, and the link between their routers need not.
for host in c r s d; do
  ip netns add $host
  on $host sysctl -qw net.ipv6.conf.default.accept_dad=0
done
subnet=0
for pair in c,r r,s s,d; do
  ip link add hop$((++subnet)) netns "${pair%,*}" type veth peer name hop$subnet netns "${pair#*,}"
  number=0
  for host in ${pair/,/ }; do
    ip -n "$host" address add 10.1.$subnet.$((++number))/24 dev hop$subnet
    ip -n "$host" address add fd01:$subnet::$number/64 dev hop$subnet
    ip -n "$host" link set hop$subnet mtu 9000 gso_max_segs 1 up
  done
done
for route in c,1,2 r,2,2 s,2,1 d,3,1; do
  IFS=, read -r host subnet number <<<"$route"
  ip -n "$host" route add default via "10.1.$subnet.$number"
  ip -n "$host" route add default via "fd01:$subnet::$number"
done
for router in r s; do on $router sysctl -qw net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1; done

middle() { for router in r s; do ip -n $router link set hop2 mtu "$1"; done; }

# filter VERDICT: has the hosts forget the path, drop fragments, and treat ICMP's "too big" so.
filter() {
  for host in c d; do
    ip -n $host -4 route flush cache
    ip -n $host -6 route flush cache
    on $host nft -f - <<END
flush ruleset
table inet lab {
  counter fragments {}
  counter too_big {}
  counter full {}
  counter jumbo {}
  counter held {}
  chain early {
    type filter hook prerouting priority -450 # before reassembly
    ip frag-off & 0x3fff != 0 counter name fragments drop
    exthdr frag exists counter name fragments drop
    icmp type destination-unreachable icmp code frag-needed counter name too_big $1
    icmpv6 type packet-too-big counter name too_big $1
    meta length 1500 counter name full
    meta length 9000 counter name jumbo
  }
}
END
  done
}

counted() { on "$1" nft list counter inet lab "$2" | awk '$1 == "packets" { print $2 }'; }

expect_full_datagrams() {
  for host in c d; do
    (($(counted $host fragments) == 0)) || fail "$host got fragments"
    (($(counted $host too_big) > 0)) || fail "nothing from $host was too large for the routers"
    (($(counted $host full) > 1000)) || fail "the datagrams to $host did not grow to the path's MTU"
  done
}

export RANKWIRE_BTL=cci-sock
for RANKWIRE_IF_INCLUDE in 10.1.0.0/16 fd01::/16; do
  export RANKWIRE_IF_INCLUDE
  for verdict in accept drop; do
    echo "== cci-sock on $RANKWIRE_IF_INCLUDE at MTU 9000, 1500, 9000, where the hosts $verdict ICMP"
    middle 1500
    filter $verdict
    measure cci-sock c,d -sizes 4k,1M
    expect_full_datagrams

    echo "== the same, with the MTU falling during the job"
    middle 9000
    filter $verdict
    # The job is held in mid-transfer, so that it cannot end before the change.
    on c nft 'add chain inet lab hold { type filter hook input priority 0; }
      add rule inet lab hold meta l4proto udp quota over 3 mbytes counter name held drop'
    measure cci-sock c,d -sizes 1M &
    job=$!
    until (($(counted c held) > 0)); do kill -0 $job || fail "the job was not held"; done
    middle 1500
    on c nft flush chain inet lab hold
    wait $job
    (($(counted c jumbo) > 100)) || fail "the job did not start on jumbo frames"
    expect_full_datagrams
  done
done
