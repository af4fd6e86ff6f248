# shellcheck shell=bash
# sanitize                    Runs the model, engine and store under ASan and UBSan, threads under TSan
need fuzz
export UBSAN_OPTIONS=print_stacktrace=1 TSAN_OPTIONS=halt_on_error=1 GTEST_BRIEF=1
export DELTAQ_SEEDS=${DELTAQ_SEEDS:-200}

build asan deltaq_model_test deltaq_engine_test deltaq_storage_test
build tsan deltaq_engine_test

# The slowest first. Nothing here links gRPC, which would need instrumenting too. The storage tests
# that open thousands of databases would take too long.
xargs -P "${DELTAQ_JOBS:-$(nproc)}" -L 1 env <<'END'
build/asan/test-bin/deltaq_engine_test
build/asan/test-bin/deltaq_storage_test --gtest_filter=-*Postgres*:PowerLoss.A*:Salvage.Never*:Salvage.Makes*:Damage.ToAny*
build/asan/test-bin/deltaq_model_test
build/tsan/test-bin/deltaq_engine_test --gtest_filter=Concurrency*
END
