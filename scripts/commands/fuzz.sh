# shellcheck shell=bash
# fuzz [SECONDS [FUZZER...]]  Fuzzes each parser of untrusted input, for 60 s
seconds=${1:-60}
fuzzers=("${@:2}")
((${#fuzzers[@]})) || fuzzers=(packages values selections files workbooks arrow odata urls)

need fuzz
build fuzz deltaq_fuzz
for fuzzer in "${fuzzers[@]}"; do
  # The corpus grows from run to run. An input that fails is kept beside it.
  work=build/fuzz/$fuzzer
  mkdir -p "$work/corpus"
  if ! DELTAQ_FUZZER=$fuzzer build/fuzz/bin/deltaq_fuzz -max_total_time="$seconds" -max_len=2048 \
    -timeout=20 -malloc_limit_mb=64 -artifact_prefix="$work/" \
    "$work/corpus" "tests/fuzz/seeds/$fuzzer" 2>"$work/log"; then
    tail -n 60 "$work/log" >&2
    exit 1
  fi
  echo "$fuzzer: $(grep '^Done' "$work/log")"
done
