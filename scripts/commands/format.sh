# shellcheck shell=bash
# format                      Formats the C++ files
need lint
sources '*.cc' '*.h' | xargs clang-format-16 -i
