#!/usr/bin/env bash
# Runs every linter, the quickest first, and fails if any did. With --format, only reformats.
# `make lint` prepares what this needs: .venv, and the compile commands in build/.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
PATH=$PWD/.venv/bin:$PATH

mapfile -t sources < <(find bench cli examples fuzz include python src tests -name '*.[ch]pp' -o -name '*.[ch]' | sort)

if [[ ${1:-} == --format ]]; then
  clang-format-19 -i "${sources[@]}" && ruff check --quiet --select I --fix . && ruff format .
  exit
fi

# Our files that the build compiles, each of which may include a whole folder; then those that the
# benchmark compiles, whose flags clang-tidy infers. Headers are checked through them.
translation_units() {
  python -c 'import json, sys; print(*(unit["file"] for unit in json.load(sys.stdin)), sep="\n")' \
    <build/compile_commands.json | grep --invert-match nanobind
  printf 'bench/native/%s.cpp\n' fma_peak hide_features read_memory
}

clang_tidy() {
  translation_units |
    xargs --delimiter='\n' --max-args=1 --max-procs="${JOBS:-$(nproc)}" \
      clang-tidy-19 -p build --quiet 2>&1 |
    sed -E '/^[0-9]+ warnings? generated\.$/d'
}

# GCC 12 compiles `(c ? a : b) = {f(x)}` wrongly, and without a warning: for `b`, it leaves the
# temporaries of the list unset. Name the list, or the target, first.
no_list_assigned_to_a_choice() {
  ! grep --perl-regexp --null-data --files-with-matches \
    '\n *\([^;{}]*\s\?\s[^;{}]*\)\s*=\s*\{' "${sources[@]}"
}

failed=()
check() {
  echo "== $1"
  "${@:2}" || failed+=("$1")
}

check layers python scripts/check_layers.py
check miscompiled no_list_assigned_to_a_choice
check clang-format clang-format-19 --dry-run --Werror "${sources[@]}"
check ruff-format ruff format --check .
check ruff ruff check .
check mypy mypy
check clang-tidy clang_tidy

if ((${#failed[@]} > 0)); then
  echo "Failed: ${failed[*]}" >&2
  exit 1
fi
