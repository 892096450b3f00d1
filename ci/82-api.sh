#!/usr/bin/env bash
# Checks that everything which the last release exported still works.
# This stage only computes.
set -euo pipefail
. ci/lib.sh
release=e82cb2f
module=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

version=v0.0.0-20261211212107-2c960c75c82f
apidiff=$cache/apidiff-$version/apidiff
[[ -x $apidiff ]] || GOBIN=${apidiff%/*} go install golang.org/x/exp/cmd/apidiff@$version

mkdir "$work/release"
git archive $release | tar -x -C "$work/release"
# launcher.Run takes an internal type, which no program can name, but apidiff goes by its path.
mkdir "$work/release/internal/launch"
mv "$work/release/internal/job" "$work/release/internal/launch/"
grep -rl "$module/internal/job\"" "$work/release" | xargs sed -i 's#/internal/job"#/internal/launch/job"#'
(cd "$work/release" && "$apidiff" -m -w "$work/api" "$module")
"$apidiff" -m -incompatible "$work/api" "$module" 2>"$work/log" >"$work/broken" || { cat "$work/log"; exit 1; }
if [[ -s $work/broken ]]; then
  echo "these break programs that were written against $release:" >&2
  cat "$work/broken" >&2
  exit 1
fi
echo "the API of $release still holds"
