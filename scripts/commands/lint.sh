# shellcheck shell=bash
# lint [TARGET...]            Runs every linter; clang-tidy only on TARGETs, if named
need build lint
sources '*.cc' '*.h' | xargs clang-format-16 --dry-run --Werror
sources dev .ci/run '*.sh' | xargs shellcheck -x
sources '*.py' | xargs -r "$PYTHON" -m flake8
sources '*.py' ':!tests' ':!client/python' | xargs -r "$PYTHON" -m mypy
need_python main
build/python/main/bin/mypy --config-file client/python/pyproject.toml client/python/deltaq
# Only Debian's own Node.js looks in Debian's folder of modules by itself. ESLint's default output
# format needs a package that Debian merely recommends.
sources '*.js' | NODE_PATH=/usr/share/nodejs xargs eslint --format unix --max-warnings 0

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
