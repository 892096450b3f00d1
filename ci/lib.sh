# Shared by the stages in this folder, which run from the project's root.

# Tools are kept between runs, outside the checkout.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/rankwire-ci
# The hosts of the test cluster each have a /tmp of their own.
[[ $cache != /tmp/* ]] || cache=/var/cache/rankwire-ci

# Stages run side by side, and apt does not wait for the lock on its lists.
apt_update() { flock /var/lib/apt apt-get update -qq >&2; }

# apt_install PACKAGE...: installs the Debian packages that are missing.
apt_install() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  apt_update
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -qq -y --no-install-recommends "${missing[@]}" >&2
}

# conda_env NAME PACKAGE...: makes an environment from conda-forge, once, and prints its prefix.
conda_env() {
  local prefix=$cache/$1
  shift
  [[ -d $prefix/conda-meta ]] || micromamba create -q -y -p "$prefix" -c conda-forge "$@" >&2 || return
  echo "$prefix"
}
