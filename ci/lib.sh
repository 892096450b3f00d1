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

# mpich_suite: fetches and configures MPICH's tests, once, and prints their folder.
mpich_suite() {
  local home=$cache/mpich-suite
  [[ -e $home/ready ]] || (
    set -e
    apt_install libmpich-dev mpich make xz-utils
    rm -rf "$home"
    mkdir -p "$home"/{lists/partial,sources}
    cd "$home"
    # The machine's own sources of packages stay as they are.
    { cat /etc/apt/sources.list /etc/apt/sources.list.d/*.list 2>/dev/null || true; } | sed -n '/\/debian\/\? /s/^deb /deb-src /p' >sources/debian.list
    { cat /etc/apt/sources.list.d/debian.sources 2>/dev/null || true; } | sed 's/^Types:.*/Types: deb-src/' >sources/debian.sources
    apt=(apt-get -qq -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts="$home/sources"
      -o Dir::State::Lists="$home/lists" -o Dir::Cache="$home" -o APT::Sandbox::User=root)
    "${apt[@]}" update
    "${apt[@]}" source --download-only mpich
    tar -xf mpich_*.orig.tar.* --strip-components=1 --wildcards '*/test/mpi'
    cd test/mpi
    ./configure -q MPICC=mpicc.mpich CC=mpicc.mpich CFLAGS=-O0 --disable-fortran --disable-cxx --enable-strictmpi --disable-dependency-tracking
    make -s -j"$(nproc)" -C dtpools CFLAGS=-O2 # it checks every element
    make -s -j"$(nproc)" -C util
    touch "$home/ready"
  ) >"$home.log" 2>&1
  [[ -e $home/ready ]] || { tail -n 40 "$home.log" >&2; return 1; }
  echo "$home/test/mpi"
}
