# shellcheck shell=bash
# sanitize                    Runs the server, the SDK and their tests under ASan and UBSan, threads under TSan
need fuzz test
# A test may expect a process to fail, or ignore how it ends. So reports go to files, and any such
# file fails the run.
reports=$PWD/build/sanitizer-reports
rm -rf "$reports"
mkdir -p "$reports"
export ASAN_OPTIONS=log_path=$reports/report UBSAN_OPTIONS=print_stacktrace=1:log_path=$reports/report
export TSAN_OPTIONS=halt_on_error=1 GTEST_BRIEF=1 DELTAQ_SEEDS=${DELTAQ_SEEDS:-200}
jobs=${DELTAQ_JOBS:-$(nproc)}
failed=0

build asan deltaq_base_test deltaq_model_test deltaq_engine_test deltaq_storage_test deltaq_sdk_test deltaqd
build tsan deltaq_engine_test

# The slowest come first. TSan stays away from gRPC, which it would need to see inside. The storage
# tests that open thousands of databases would take too long.
xargs -P "$jobs" -L 1 env <<'END' || failed=1
build/asan/test-bin/deltaq_engine_test
build/asan/test-bin/deltaq_storage_test --gtest_filter=-*Postgres*:PowerLoss.A*:Salvage.Never*:Salvage.Makes*:Damage.ToAny*
build/asan/test-bin/deltaq_sdk_test
build/asan/test-bin/deltaq_base_test
build/asan/test-bin/deltaq_model_test
build/tsan/test-bin/deltaq_engine_test --gtest_filter=Concurrency*
END

# These tests cancel calls, drop connections, stop servers and move source systems, which is where
# an object may be used after its end. They need deltaqd alone.
DELTAQ_BIN=build/asan/bin "$PYTHON" -m pytest -q -n "$jobs" -k "not (the_cli or every_kind_of_body or memory or web_page)" \
  tests/e2e/test_{access,attached_extractors,cluster,open_and_read,push_streams,settle,transport}.py \
  tests/e2e/monitor/test_{metrics,monitor_http}.py \
  tests/e2e/gateway/test_{gateway_access,json_routes}.py || failed=1

for report in "$reports"/*; do
  [[ -f $report ]] || continue
  cat "$report" >&2
  failed=1
done
exit "$failed"
