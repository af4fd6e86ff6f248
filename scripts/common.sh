# shellcheck shell=bash
# What the commands of ./dev share.

# Debian's Python, which sees Debian's packages whatever else is on the PATH.
export PYTHON=/usr/bin/python3
export PYTHONDONTWRITEBYTECODE=1

# Lets checkouts in different folders share one compiler cache.
export CCACHE_BASEDIR=$PWD
export CCACHE_NOHASHDIR=1
export CCACHE_DEPEND=1

# Compilers spend a fifth of their time on page faults without this.
export GLIBC_TUNABLES=glibc.malloc.hugetlb=1
export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime

# need LIST...: installs what is missing of the lists in scripts/packages.
need() {
  local list package missing=() as_root=()
  for list in "$@"; do
    while read -r package; do
      [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
        missing+=("$package")
    done <"scripts/packages/$list.txt"
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# build_dir PRESET
build_dir() {
  if [[ $1 == release ]]; then echo build; else echo "build/$1"; fi
}

# build PRESET [TARGET...]
build() {
  local dir
  dir=$(build_dir "$1")
  need build
  [[ $1 == release ]] || need lint
  [[ $dir/build.ninja -nt CMakePresets.json ]] || cmake --preset "$1" --log-level=WARNING >/dev/null
  shift
  ninja -C "$dir" -j "${DELTAQ_JOBS:-$(nproc)}" "$@" >&2
}

# sources PATTERN...: the project's files that match, committed or not.
sources() {
  git ls-files --cached --others --exclude-standard -- "$@"
}
