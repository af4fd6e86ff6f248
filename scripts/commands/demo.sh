# shellcheck shell=bash
# demo [--serve]              Walks through the main job; --serve keeps a lively server running
if [[ ! $* =~ ^(--serve)?$ ]]; then
  echo "usage: ./dev demo [--serve]" >&2
  exit 2
fi
[[ -n ${DELTAQ_BIN:-} ]] || build release deltaqd deltaq
bin=$(realpath "${DELTAQ_BIN:-build/bin}")
export PATH=$bin:$PATH
# The demo talks to its own server, whatever this shell is set up for.
unset "${!DELTAQ_@}"

# shellcheck source=/dev/null
source "scripts/demo/$([[ $* ]] && echo serve || echo tour).sh"
