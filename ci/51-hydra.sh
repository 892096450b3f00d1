#!/bin/bash
# Spawns ranks under MPICH's Hydra, on one host.
set -euo pipefail
source ci/lib.sh

mpich=$(conda_env mpich 'mpich=5.0')
PATH=$mpich/bin:$PATH go test -tags hydra -run Hydra ./cmd/rankrun
