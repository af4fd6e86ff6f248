# shellcheck shell=bash
# test                        Runs the unit tests and the end-to-end tests
need build test
build release
ctest --test-dir build -j "$(nproc)" --output-on-failure --no-tests=error
"$PYTHON" -m pytest -q -n "$(nproc)"
