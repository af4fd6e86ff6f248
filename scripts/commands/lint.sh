# shellcheck shell=bash
# lint [TARGET...]            Runs every linter; clang-tidy only on TARGETs, if named
need build lint
sources '*.cc' '*.h' | xargs clang-format-16 --dry-run --Werror
sources dev .ci/run '*.sh' | xargs shellcheck -x
sources '*.py' | xargs -r "$PYTHON" -m flake8
sources '*.py' ':!tests' | xargs -r "$PYTHON" -m mypy

cmake --preset lint --log-level=WARNING >/dev/null
ninja -C build/lint -t targets all | sed -n 's/^\(generated\/.*\): CUSTOM_COMMAND$/\1/p' |
  xargs ninja -C build/lint --quiet
targets=$(IFS='|' && echo "${*:-[^/]*}")
sed -n 's/^ *"file": "\([^"]*\)".*/\1/p' build/lint/compile_commands.json |
  grep -E "/($targets)\.dir/Unity/" |
  xargs -P "${DELTAQ_JOBS:-$(nproc)}" -n 1 \
    clang-tidy-16 -p build/lint --quiet --config-file=.clang-tidy \
    --extra-arg=-Wthread-safety \
    --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics
