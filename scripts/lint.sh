#!/usr/bin/env bash
# Runs every linter, the quickest first, and fails if any did. With --format, only reformats.
# `make lint` prepares what this needs: .venv, and the compile commands in build/.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
PATH=$PWD/.venv/bin:$PATH

mapfile -t sources < <(find bench cli examples include python src tests -name '*.[ch]pp' | sort)

if [[ ${1:-} == --format ]]; then
  clang-format-19 -i "${sources[@]}" && ruff check --quiet --select I --fix . && ruff format .
  exit
fi

# Headers are checked through the files that include them. The tests, which are the slowest, start
# first. clang-tidy infers the flags of a file that CMake does not build from its neighbours'.
clang_tidy() {
  printf '%s\n' "${sources[@]}" | grep '\.cpp$' | sort --reverse |
    xargs --delimiter='\n' --max-args=1 --max-procs="${JOBS:-$(nproc)}" \
      clang-tidy-19 -p build --quiet 2>&1 |
    sed -E '/^[0-9]+ warnings? generated\.$/d'
}

failed=()
check() {
  echo "== $1"
  "${@:2}" || failed+=("$1")
}

check layers python scripts/check_layers.py
check clang-format clang-format-19 --dry-run --Werror "${sources[@]}"
check ruff-format ruff format --check .
check ruff ruff check .
check mypy mypy
check clang-tidy clang_tidy

if ((${#failed[@]} > 0)); then
  echo "Failed: ${failed[*]}" >&2
  exit 1
fi
