#!/bin/bash
# Runs the module's tests and the mpi suite on UCX 1.13 and 1.22, over shared memory and over TCP.
set -euo pipefail
source ci/ucx/lib.sh

golangci-lint run --allow-parallel-runners --build-tags ucx,rdma ./btl/ucx/...
go test -tags ucx ./btl/ucx/internal/ucp
go test -c -tags ucx -o "$work/plain/" ./btl/ucx ./mpi
GOEXPERIMENT=cgocheck2 go test -c -tags ucx -o "$work/cgocheck2/" ./btl/ucx ./mpi

# The suites start UCX hundreds of times, and looking for devices would take most of the time.
export UCX_MODULES=cma

# suite BUILD LIBRARY TRANSPORTS SKIP: runs in a network namespace that has only loopback.
suite() {
  echo "$1 build, $2, UCX_TLS=$3"
  RANKWIRE_BTL=ucx RANKWIRE_UCX_LIBRARY=$2 UCX_TLS=$3 unshare --net bash -ec '
    ip link set lo up
    "$0/ucx.test" -test.timeout 5m -test.skip "$1"
    cd mpi
    "$0/mpi.test" -test.timeout 5m -test.short -test.skip WindowCounter
    "$0/mpi.test" -test.timeout 5m -test.run WindowCounter' "$work/$1" "$4"
}

# Between hosts, the conformance suite uses TCP whatever UCX_TLS says.
(
  suite plain "$old_ucx" sysv,cma BetweenHosts
  suite plain "$old_ucx" tcp 'TestConformance$'
) >"$work/old.log" 2>&1 &
old=$!
(
  suite cgocheck2 "$new_ucx" posix,cma BetweenHosts
  suite plain "$new_ucx" tcp 'TestConformance$'
) >"$work/new.log" 2>&1 &
new=$!

status=0
wait $old || status=1
wait $new || status=1
cat "$work/old.log" "$work/new.log"
exit $status
