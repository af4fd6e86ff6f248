# shellcheck shell=bash
# install-check               Builds a clone and a FetchContent user from scratch, and runs both
need build test
build release deltaqd deltaq
"$PYTHON" -m pytest -q tests/e2e/deploy/from_scratch.py
