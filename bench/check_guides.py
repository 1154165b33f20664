"""Runs the guides of docs/guides as they are written, and fails unless they print what they show.

A `python` block is saved under the name in its first line. A `sh` block is run, with the
benchmark's environment in the place of what `pip` would install. Each line of a `text` block must
then be among those that it has printed, with numbers that are close.
"""

import argparse
import math
import os
import re
import subprocess
import tempfile
from pathlib import Path

from harness.cache import cache_folder
from harness.workers import BENCH, BUILD
from prepare import torch_python

GUIDES = {page.stem: page for page in sorted((BENCH.parent / "docs" / "guides").glob("*.md"))}
NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e-\d+)?")
# Training amplifies rounding, which differs from CPU to CPU.
CLOSE = {"rel_tol": 0.05, "abs_tol": 0.05}


def is_like(printed: str, shown: str) -> bool:
    numbers = zip(NUMBER.findall(printed), NUMBER.findall(shown), strict=True)
    return NUMBER.split(" ".join(printed.split())) == NUMBER.split(" ".join(shown.split())) and all(
        math.isclose(float(first), float(second), **CLOSE) for first, second in numbers
    )


def missing_lines(printed: str, shown: str) -> list[str]:
    return [
        line
        for line in shown.splitlines()
        if line.strip() != "..." and not any(is_like(each, line) for each in printed.splitlines())
    ]


def run_commands(commands: str, folder: Path) -> str:
    path = [BUILD / "bin", torch_python().parent, os.environ["PATH"]]
    environment = os.environ | {"PATH": os.pathsep.join(map(str, path))}
    print(commands, end="", flush=True)
    shell = ["bash", "-e", "-o", "pipefail", "-c", commands]
    result = subprocess.run(shell, cwd=folder, env=environment, capture_output=True, text=True)
    print(result.stdout, flush=True)
    if result.returncode != 0:
        raise SystemExit(f"{result.stderr}failed with status {result.returncode}")
    return result.stdout + result.stderr


def follow(page: Path, folder: Path) -> list[str]:
    """The lines that the page shows, and that were not printed."""
    printed, missing = "", []
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.S | re.M):
        if language == "python":
            (folder / text.split()[1].rstrip(":")).write_text(text)
        elif language == "text":
            missing += missing_lines(printed, text)
        elif not text.startswith("pip install"):
            printed = run_commands(text, folder)
    return missing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--guides", nargs="+", choices=GUIDES, default=list(GUIDES))
    parser.add_argument("--folder", type=Path, help="to work in, which is kept")
    arguments = parser.parse_args()

    missing = []
    for name in arguments.guides:
        with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
            folder = (arguments.folder or Path(scratch)) / name
            folder.mkdir(parents=True, exist_ok=True)
            missing += [f"{name} shows: {line}" for line in follow(GUIDES[name], folder)]
    if missing:
        raise SystemExit("\n".join(["These lines were not printed.", *missing]))


if __name__ == "__main__":
    main()
