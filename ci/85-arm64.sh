#!/usr/bin/env bash
# Runs the tests on arm64, under qemu-user. That does not show weak memory ordering.
set -euo pipefail
. ci/lib.sh
apt_install qemu-user

# Tests start their own binary again, so the kernel must know qemu: in a namespace, for them alone.
export GOARCH=arm64 RANKWIRE_SHM_RDMA=off # qemu has no process_vm_readv
unshare --user --map-root-user --mount bash -euc '
  mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
  magic="\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00"
  echo ":aarch64:M::$magic::$(command -v qemu-aarch64):" >/proc/sys/fs/binfmt_misc/register
  go test -count=1 -short -vet=off ./mpi -run "Message|Receive|Send|Reduc|Op|Window|Halo|View"
  go test -count=1 -short -vet=off ./btl/shm ./internal/{mem/bulk,mem/layout,rank/reduce,rank/rma}
  go test -count=1 -short -vet=off ./pml -seeds 30 -ranks 70
'
