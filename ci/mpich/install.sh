#!/usr/bin/env bash
# Fetches MPICH's tests from Debian's source package into a folder, and configures them.
set -euo pipefail
rm -rf "$1"
mkdir -p "$1"/{lists/partial,sources}
cd "$1"
home=$PWD
trap '[[ -e $home/ready ]] || tail -n 40 "$home/log" >&3' EXIT
exec 3>&2 >log 2>&1

# The machine's own sources of packages stay as they are.
if [[ -e /etc/apt/sources.list.d/debian.sources ]]; then
  sed 's/^Types:.*/Types: deb-src/' /etc/apt/sources.list.d/debian.sources >sources/debian.sources
else
  sed -n 's/^deb /deb-src /p' /etc/apt/sources.list >sources/debian.list
fi
apt=(apt-get -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$home/sources"
  -o Dir::State::Lists="$home/lists" -o Dir::Cache="$home" -o APT::Sandbox::User=root)
"${apt[@]}" update
"${apt[@]}" source --download-only mpich
tar -xf mpich_*.orig.tar.* --strip-components=1 --wildcards '*/test/mpi'

cd test/mpi
./configure MPICC=mpicc.mpich CC=mpicc.mpich CFLAGS=-O0 --disable-fortran --disable-cxx --enable-strictmpi --disable-dependency-tracking
make -j"$(nproc)" -C dtpools CFLAGS=-O2 # it checks every element
make -j"$(nproc)" -C util
touch "$home/ready"
