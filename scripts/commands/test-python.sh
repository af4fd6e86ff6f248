# shellcheck shell=bash
# test-python [ARGUMENT...]   Runs the tests of the Python package, which take pytest's arguments
need build test
need_python main iceberg
build release deltaqd deltaq
# run_in ENVIRONMENT MARKS: pytest exits with 5 if the arguments choose no test there.
run_in() {
  PYTHONPATH=$PWD/client/python "build/python/$1/bin/python" -m pytest -q -n "$(nproc)" \
    -o testpaths=tests/python -m "$2" "${@:3}" || (($? == 5 && $# > 2))
}
run_in main "not iceberg" "$@"
run_in iceberg iceberg "$@"
