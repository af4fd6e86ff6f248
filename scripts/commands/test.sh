# shellcheck shell=bash
# test [PYTEST_ARGUMENT...]   Runs all tests, or only the end-to-end tests that the arguments choose
need build test
need_sap_clients
build release
(($#)) || ctest --test-dir build -j "$(nproc)" --output-on-failure --no-tests=error
"$PYTHON" -m pytest -q -n "$(nproc)" "$@"
(($#)) || ./dev test-python
