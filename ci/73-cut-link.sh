#!/bin/bash
# Cuts one of two links between two network namespaces, in mid-transfer.
set -euo pipefail
source ci/lib.sh
source ci/cluster/lab.sh

apt_install iproute2 nftables
isolate
go test ./internal/test/chaos -count=1 -run CutLink -tags netns -parallel 4
