# shellcheck shell=bash
# torture [CUTS KILLS SEEDS]  The long run of power cuts, kills and simulations; prints its counts
cuts=${1:-10000} kills=${2:-1000} seeds=${3:-1000000}
need build test
build release deltaqd deltaq deltaq_storage_test deltaq_engine_test
tests=build/test-bin
export GTEST_BRIEF=1

# took TITLE COMMAND...
took() {
  local start=$SECONDS
  echo "== $1"
  "${@:2}"
  echo "seconds: $((SECONDS - start))"
}

# Gives each core a share of the seeds, and adds up what they have counted.
simulate() {
  local cores share first
  cores=${DELTAQ_JOBS:-$(nproc)}
  share=$(((seeds + cores - 1) / cores))
  for ((first = 1; first <= seeds; first += share)); do
    echo "DELTAQ_SEED=$first DELTAQ_SEEDS=$((seeds - first < share ? seeds - first + 1 : share))" \
      "$tests/deltaq_engine_test --gtest_filter=Simulation*"
  done | xargs -P "$cores" -L 1 env |
    awk '/^ *[0-9]+ [a-zA-Z]/ { count = $1; sub(/^ *[0-9]+ /, ""); sums[$0] += count; next }
         { print }
         END { fflush(); for (event in sums) print event ": " sums[event] | "sort" }'
  echo "seeds: $seeds"
}

# The store and the state each get half of the cuts, and the snapshots a third of the kills.
# The moves, a tenth as many, come on top.
export DELTAQ_POWER_CUTS=$((cuts / 2))
took "Power cuts under the store" "$tests/deltaq_storage_test" --gtest_filter='PowerLoss.*'
took "Power cuts under the state" "$tests/deltaq_engine_test" --gtest_filter='PowerCutTest.*'
took "Kills" env DELTAQ_KILLS=$((kills - kills / 3)) \
  "$PYTHON" -m pytest -q -s -o timeout=0 tests/e2e/history/test_history.py -k one_server
took "Kills among snapshots" env DELTAQ_KILLS=$((kills / 3)) \
  "$PYTHON" -m pytest -q -s -o timeout=0 tests/e2e/history/test_snapshots_under_kills.py
took "Kills among moves" env DELTAQ_KILLS=$((kills / 10)) \
  "$PYTHON" -m pytest -q -s -o timeout=0 tests/e2e/history/test_history.py -k two_databases
took "Simulation" simulate
took "A full disk" "$PYTHON" -m pytest -q tests/e2e/storage/small_disk.py
echo "Nothing was lost or doubled."
