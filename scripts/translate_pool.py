"""Translates the pool of standalone libraries from C into LLVM's text form, for each target.

With --check it needs no compiler: it only says whether the translations are of today's sources.
"""

import hashlib
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "src" / "standalone" / "pool"
SOURCES = (
    FOLDER / "pool.c",
    FOLDER / "pool.h",
    ROOT / "src" / "runtime" / "crew.h",
    ROOT / "src" / "platform" / "threads.h",
)

# A library may need only libc, so AArch64's atomics must not call libgcc's.
TARGETS = {"x86_64": [], "aarch64": ["-mno-outline-atomics"]}
FLAGS = [
    *("-std=c99", "-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-pedantic", "-Werror"),
    *("-Os", "-fPIC", "-fno-stack-protector", "-fno-strict-aliasing", "-fno-ident"),
    *("-D_GNU_SOURCE", "-S", "-emit-llvm", "-o", "-"),
]


def first_line() -> str:
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in SOURCES)).hexdigest()
    return f"; Do not edit: `make pool` wrote this from pool.c and its headers ({digest[:16]}).\n"


def path_for(target: str) -> Path:
    return FOLDER / f"pool_{target}.ll"


def translation(target: str) -> str:
    command = ["clang-19", f"--target={target}-linux-gnu", *TARGETS[target], *FLAGS]
    text = subprocess.check_output(
        [*command, "-I../..", "pool.c"], cwd=FOLDER, text=True, encoding="utf-8"
    )
    # Comments, and the blank lines that they leave, are a fifth of it.
    lines = (re.sub(r"\s*;.*", "", line) for line in text.splitlines())
    return first_line() + "".join(f"{line}\n" for line in lines if line)


def main() -> str | None:
    if sys.argv[1:] == ["--check"]:
        is_fresh = all(path_for(target).read_text().startswith(first_line()) for target in TARGETS)
        return None if is_fresh else "The pool's sources have changed: run `make pool`."
    for target in TARGETS:
        path_for(target).write_text(translation(target))
    return None


if __name__ == "__main__":
    sys.exit(main())
