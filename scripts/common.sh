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

# debian_release: prints 12 or 13, or nothing on any other system.
debian_release() {
  case $(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release 2>/dev/null) in
    bookworm) echo 12 ;;
    trixie) echo 13 ;;
  esac
}

# as_root COMMAND...
as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# need LIST...: installs what is missing of the lists in scripts/packages.
# A line names a package of Debian 12. A second word is its name in Debian 13, or "-" for none.
need() {
  local release list package in_debian_13 missing=()
  release=$(debian_release)
  for list in "$@"; do
    while read -r package in_debian_13; do
      if [[ $release == 13 && $in_debian_13 == - ]]; then
        echo "This command needs $package, which Debian 13 lacks. Run it on Debian 12." >&2
        return 1
      fi
      [[ $release != 13 ]] || package=${in_debian_13:-$package}
      [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
        missing+=("$package")
    done <"scripts/packages/$list.txt"
  done
  ((${#missing[@]})) || return 0
  if [[ ! $release ]]; then
    cat >&2 <<END
./dev installs packages only on Debian 12 and 13. This command needs what Debian 12 calls:
  ${missing[*]}
Use a Debian container. Or install your system's packages for scripts/packages/build.txt, and run:
  cmake -B build -G Ninja -DDELTAQ_TESTS=OFF && cmake --build build
END
    return 1
  fi
  echo "Installing ${missing[*]}" >&2
  as_root apt-get update -qq >&2
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# find_micromamba: prints the path of that program, and fetches its makers' build if there is none.
find_micromamba() {
  local own=build/tools/micromamba
  local release=https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0
  local checksum=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3
  command -v micromamba && return
  if [[ ! -x $own ]]; then
    if [[ $(uname -m) != x86_64 ]]; then
      echo "The tests need micromamba. Install it, and put it on the PATH." >&2
      return 1
    fi
    need python
    mkdir -p build/tools
    if ! curl -fsSL -o "$own.part" "${DELTAQ_MICROMAMBA_URL:-$release/micromamba-linux-64}" ||
      ! sha256sum --check --quiet <<<"$checksum  $own.part" >&2; then
      echo "Cannot fetch micromamba 2.9.0. Put it on the PATH, or set DELTAQ_MICROMAMBA_URL." >&2
      return 1
    fi
    chmod +x "$own.part"
    mv "$own.part" "$own"
  fi
  echo "$PWD/$own"
}

# need_conda FOLDER LIST: installs the packages of that list from conda-forge into the folder.
need_conda() {
  local micromamba
  cmp -s "$2" "$1/packages.txt" && return
  micromamba=$(find_micromamba)
  echo "Installing $1" >&2
  rm -rf "$1"
  "$micromamba" create --yes --quiet --override-channels --channel conda-forge \
    --prefix "$PWD/$1" --file "$2" >&2
  cp "$2" "$1/packages.txt"
}

# need_python NAME...: makes build/python/NAME, as scripts/python/NAME.txt lists.
# There are two because deltalake and pyiceberg do not install for the same version of Python.
need_python() {
  local name
  for name in "$@"; do
    need_conda "build/python/$name" "scripts/python/$name.txt"
  done
}

# need_sap_clients: installs SAP's OData libraries, which need a newer Node.js than Debian 12 has.
need_sap_clients() {
  local from=tests/e2e/gateway/sap_clients to=build/sap-clients
  need_conda build/node "$from/conda.txt"
  cmp -s "$from/package-lock.json" "$to/installed.json" && return
  mkdir -p "$to"
  cp "$from/package.json" "$from/package-lock.json" "$to"
  PATH=$PWD/build/node/bin:$PATH npm ci --prefix "$to" --ignore-scripts --no-audit --no-fund \
    --loglevel error >&2
  cp "$from/package-lock.json" "$to/installed.json"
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
