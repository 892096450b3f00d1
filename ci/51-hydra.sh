#!/bin/bash
# Spawns ranks under MPICH's Hydra, on one host, and checks rankrun's placements against Hydra's and Open MPI's.
set -euo pipefail
source ci/lib.sh

apt_install iproute2
mpich=$(conda_env mpich 'mpich=5.0')
ompi=$(conda_env openmpi 'openmpi=5.0')
MPIRUN=$ompi/bin/mpirun MPIEXEC=$mpich/bin/mpiexec PATH=$mpich/bin:$PATH \
  go test -tags hydra,openmpi -run 'UnderHydra|HydrasJob|TheReal(Hydra|OpenMPI)' ./cmd/rankrun
