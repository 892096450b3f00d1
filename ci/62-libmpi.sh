#!/usr/bin/env bash
# Runs programs in C and Python on the C library, and a part of MPICH's test suite. ci/mpich/run runs all of that.
set -euo pipefail
source ci/lib.sh

apt_install gcc libc6-dev libmpich-dev mpich netpipe-mpich2 make xz-utils
python=$(conda_env mpi4py-4.1 'mpi4py=4.1' 'mpich=5.0' 'python=3.13')/bin/python
MPI4PY_PYTHON=$python go test -count=1 -tags libmpi ./internal/test/libmpi
ci/mpich/run -every 4 pt2pt coll comm group datatype topo attr errhan rma io
ci/mpich/run -every 12 -btl cci-tcp pt2pt coll rma
