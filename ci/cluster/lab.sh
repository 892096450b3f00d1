# A cluster on one machine, for the stages that test rankrun. Source it from the project's root.

lab=/run/lab
bin=$lab/bin

# isolate: runs the stage again in namespaces of its own. Its daemons then reach nothing
# else, and they and their files end with it.
isolate() {
  if [[ ${LAB_ISOLATED:-} != 1 ]]; then
    go mod download
    LAB_ISOLATED=1 exec unshare --net --mount --pid --uts --fork --kill-child --mount-proc "$0"
  fi
  mount -t tmpfs tmpfs /run
  mkdir -p $bin
  hostname login
  printf '%s\n' '127.0.0.1 localhost' '10.77.0.1 login' '10.77.0.2 alpha' '10.77.0.3 beta' '10.77.0.9 absent' >$lab/hosts
  mount --bind $lab/hosts /etc/hosts
  ip link set lo up
  # Without an address of its own, a bridge changes it as ports come, and hosts keep the old one.
  ip link add switch address 02:00:00:00:00:01 type bridge
  ip address add 10.77.0.1/24 dev switch
  ip link set switch up
}

# boot HOST COMMAND...: runs a daemon on a new host, which has its own name, address and
# /tmp, and does not see $lab/private.
boot() {
  local host=$1
  shift
  mkdir -p $lab/private "$lab/$host/tmp"
  ip netns add "$host"
  ip link add "$host" type veth peer name eth0 netns "$host"
  ip link set "$host" master switch up
  ip -n "$host" address add "$(awk -v host="$host" '$2 == host { print $1 }' /etc/hosts)/24" dev eth0
  ip -n "$host" link set lo up
  ip -n "$host" link set eth0 up
  nsenter --net="/run/netns/$host" unshare --uts --ipc --mount sh -ec \
    'cd /; hostname "$1"; mount --bind "$0/$1/tmp" /tmp; mount -t tmpfs tmpfs "$0/private"; shift; exec "$@"' \
    $lab "$host" "$@" >"$lab/$host/log" 2>&1 &
}

fail() {
  echo "FAIL: $*" >&2
  tail -n 5 $lab/*/log >&2 || true
  exit 1
}

# await COMMAND...: waits until the command succeeds.
await() {
  local deadline=$((SECONDS + 40))
  until "$@" >$lab/awaited 2>&1; do
    ((SECONDS < deadline)) || fail "never succeeded: $*: $(cat $lab/awaited)"
    sleep 0.1
  done
}

# run CODE COMMAND...: requires an exit code, and keeps the output for the checks below.
run() {
  local want=$1 code=0
  shift
  echo "+ ${*//$lab\//}"
  timeout -k 5 90 "$@" >$lab/output 2>&1 </dev/null || code=$?
  ((code == want)) || fail "exit code $code, want $want: $(cat $lab/output)"
}

# said PATTERN [COUNT]: requires lines of the last output to match.
said() {
  local count
  count=$(grep -Ec -- "$1" $lab/output) || fail "no /$1/ in: $(cat $lab/output)"
  ((count == ${2:-count})) || fail "$count lines match /$1/, want $2: $(cat $lab/output)"
}

# printed LINE...: requires exactly these lines, in any order.
printed() {
  diff <(printf '%s\n' "$@" | sort) <(sort $lab/output) || fail "unexpected output"
}

# verified: requires that npb_ft came to NASA's last checksum, and that --stats saw both transports.
verified() {
  said '^checksum 6 554.26834119.* 493.25972449' 1
  said '^  shm '
  said '^  cci-tcp '
}

# met: requires that "meet -routes" ran as two ranks on each of two hosts.
met() { printed 'a world of 4 met' 'rank 1 by shm' 'rank '{2,3}' by cci-tcp'; }

# clean: succeeds if no rank, agent, relay or temporary file is left on any host.
clean() {
  ! ps -eo stat,comm | grep -E '^[^Z].* (rankrun|rankwire-agent|rankwire-relay|meet|sum|npb_ft|mpi_ping|tail)$' &&
    ! find $lab -path "$lab/*/tmp/*" | grep .
}

# intact LAUNCH...: requires awkward arguments and megabytes of data to arrive byte for byte.
intact() {
  echo "+ byte for byte: ${*//$lab\//}"
  local words=('' 'a  b' "'\"\\" '$HOME `id` $(id)' '*' '-n' $'two\nlines' $'\xff\r' 'é;|&>' '~' '!!')
  cmp <(printf '%s\0' "${words[@]}") <(timeout 90 "$@" -n 1 printf '%s\0' "${words[@]}" </dev/null) || fail "arguments changed"
  head -c 16M /dev/urandom >$lab/data
  timeout 90 "$@" -n 2 --stdin 1 cat <$lab/data | cmp - $lab/data || fail "data changed"
}

# abandoned LAUNCH...: starts two ranks that never end, as job $job, and waits for both.
abandoned() {
  : >$lab/output # or the wait could read what an earlier job printed
  "$@" -n 2 sh -c 'setsid tail -f /dev/null & echo up; wait' >$lab/output 2>&1 </dev/null &
  job=$!
  await awk '/^up$/ { n++ } END { exit n != 2 }' $lab/output
}
