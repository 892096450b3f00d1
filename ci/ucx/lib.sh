# Shared by the UCX stages.
source ci/lib.sh

apt_install gcc libc6-dev libucx-dev iproute2
old_ucx=libucp.so.0 # Debian's, 1.13
new_ucx=$(conda_env ucx-1.22 'ucx=1.22')/lib/libucp.so.0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
