# Runs inside the guest, from the folder that holds the programs.
set -euo pipefail
cd "$(dirname "$0")"
export PATH=/usr/sbin:/usr/bin:/sbin:/bin TMPDIR=/dev/shm HOME=/dev/shm

ip link set lo up
ip link add d0 up type dummy
ip address add 10.0.0.1/24 dev d0
rdma link add rxe0 type rxe netdev d0
ulimit -l unlimited

export RANKWIRE_BTL=ucx RANKWIRE_UCX_LIBRARY=$(<library)
export UCX_MODULES=ib UCX_NET_DEVICES=rxe0:1 UCX_TLS=rc_verbs,ud_verbs # rc_verbs connects through ud_verbs
# An emulated CPU takes seconds to set up queues of the usual length.
export UCX_IB_RX_QUEUE_LEN=256 UCX_IB_RX_BUFS_GROW=256 UCX_IB_TX_QUEUE_LEN=128 UCX_IB_TX_BUFS_GROW=64

packets() { cat /sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_pkts; }
echo 0 >/sys/class/infiniband/rxe0/ports/1/hw_counters/lifespan

# on_device PACKETS COMMAND...: the command must pass, and the device must count that many packets.
on_device() {
  local least=$1 before=$(packets) start=$SECONDS
  shift
  echo "== $*"
  "$@"
  local counted=$(($(packets) - before))
  echo "the device counted $counted packets in $((SECONDS - start)) s"
  ((counted >= least))
}

# churning COMMAND...: the runtime must report forced collections during the command.
churning() {
  local status=0
  GODEBUG=gctrace=1 "$@" 2>"$TMPDIR/trace" || status=$?
  grep -v '^gc ' "$TMPDIR/trace" || true
  local forced=$(grep -c '(forced)' "$TMPDIR/trace")
  echo "$forced forced collections"
  ((status == 0 && forced >= 3))
}

ping=(./rankrun -n 2 ./mpi_ping -verify)
on_device 2000 churning "${ping[@]}" -sizes 8,16k,128k
on_device 2000 churning "${ping[@]}" -sizes 128k -alloc
UCX_TLS=ud_verbs on_device 2000 churning "${ping[@]}" -sizes 128k
on_device 1000 churning ./mpi.test -test.short -test.run Window -test.skip /procs # eight more processes take 30 s
on_device 1000 setpriv --bounding-set -ipc_lock ./ucx.test \
  -test.run 'Memlock|Stale|Chunks|TestConformance$/(Many|Bounds|EndpointClose)'
