# shellcheck shell=bash
# bench [--quick] [WORK...]   Measures deltaq beside its peers; see --help
need test bench
need_python main
build release deltaqd deltaq deltaq_bench
PYTHONPATH=tests "$PYTHON" -m bench "$@"
