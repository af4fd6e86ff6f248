# shellcheck shell=bash
# build [PRESET [TARGET...]]  Builds; by default everything, into build/
build "${1:-release}" "${@:2}"
