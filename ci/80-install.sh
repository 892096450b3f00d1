#!/usr/bin/env bash
# From outside the checkout, installs rankrun and builds a new module that imports mpi:
# first from a local git URL, and then from the module zip that Go made of it.
# This stage only computes.
set -euo pipefail
module=github.com/rankwire/rankwire
version=v0.0.1
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

mkdir "$work/repo"
git ls-files -z | xargs -0 cp --parents -t "$work/repo"
git -C "$work/repo" init -q
git -C "$work/repo" add -A
git -C "$work/repo" -c user.name=ci -c user.email=ci@localhost commit -qm release
git -C "$work/repo" tag $version
program=$(awk '/^```go/ {on=1; next} /^```/ {exit} on' README.md)

# Other modules come from this machine's cache, so nothing is fetched.
go mod download
others=file://$(go env GOMODCACHE)/cache/download
export GOSUMDB=off

try() {
  export GOMODCACHE=$work/modules GOBIN=$work/$1/bin
  mkdir -p "$work/$1/sum"
  cd "$work/$1/sum"
  go install $module/cmd/rankrun@$version
  "$GOBIN/rankrun" --version | grep -F $version
  "$GOBIN/rankrun" --help | grep -F -- --hostfile >/dev/null
  go mod init example.com/sum
  printf 'package main\n\nimport (\n\t"fmt"\n\n\t"%s/mpi"\n)\n\n%s\n' $module "$program" >main.go
  go get $module/mpi@$version
  "$GOBIN/rankrun" -n 4 . | grep -x 'the ranks add up to 6'
}

(
  export GOPROXY=$others GONOPROXY=$module GIT_ALLOW_PROTOCOL=file
  export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=url.file://$work/repo.insteadOf GIT_CONFIG_VALUE_0=https://$module
  try git
)
mkdir -p "$work/proxy/$module"
cp -r "$work/modules/cache/download/$module/@v" "$work/proxy/$module/"
GOMODCACHE=$work/modules go clean -modcache
GOPROXY=file://$work/proxy,$others try zip
