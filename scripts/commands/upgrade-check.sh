# shellcheck shell=bash
# upgrade-check               Builds the first release, upgrades from it, and goes back to it
if [[ $(debian_release) != 12 ]]; then
  echo "The first release builds only on Debian 12." >&2
  exit 1
fi
need build test
build release deltaqd deltaq

release=build/release-0.1.0
if [[ ! -d $release/build ]]; then
  mkdir -p "$release"
  git archive 4c84385 | tar -x -C "$release"
fi
"$release/dev" build release deltaqd deltaq
"$PYTHON" -m pytest -q tests/compatibility/upgrades.py "$@"
