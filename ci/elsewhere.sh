#!/usr/bin/env bash
# Runs the tests as a user who is not root, and on arm64 under qemu-user. It takes too
# long to be a stage: run it as root, from the project's root, before a release.
set -euo pipefail
. ci/lib.sh
apt_install qemu-user

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"

# Go itself stays root's, with its cache. Tests that run it need one of their own.
cat >"$work/as-nobody" <<'END'
#!/bin/sh
set -e
own=$(mktemp -d)
trap 'rm -rf "$own"' EXIT
cp "$1" "$own/test"
shift
chown -R nobody "$own"
HOME=$own TMPDIR=$own setpriv --reuid=nobody --regid=nogroup --clear-groups "$own/test" "$@"
END
chmod +x "$work/as-nobody"
go test -count=1 -short -exec "$work/as-nobody" ./btl/... ./pml ./mpi ./mpi/mpitest ./launcher ./internal/{launch/agent,boot/pmi,rank/wireup}

# Tests start their own binary again, so the kernel must know qemu: in a namespace, for them alone.
export GOARCH=arm64
unshare --user --map-root-user --mount bash -euc '
  mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
  magic="\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00"
  echo ":aarch64:M::$magic::$(command -v qemu-aarch64):" >/proc/sys/fs/binfmt_misc/register
  go test -count=1 -short ./btl/... ./pml ./mpi ./mpi/mpitest ./internal/rank/{coll,reduce,wireup}
'
