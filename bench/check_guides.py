"""Follows the guides that download a model, and fails unless they print what they show.

An environment that exists takes the place of what `pip` would install: the benchmark's for a guide
that needs PyTorch, and otherwise this one, for whose Python the package `plait` was built.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from harness.cache import cache_folder
from harness.walkthrough import downloads, follow, installed
from harness.workers import BENCH, BUILD
from prepare import torch_python

PAGES = sorted((BENCH.parent / "docs" / "guides").glob("*.md"))
GUIDES = {page.stem: page for page in PAGES if downloads(page)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--guides", nargs="+", choices=GUIDES, default=list(GUIDES))
    parser.add_argument("--folder", type=Path, help="to work in, which is kept")
    arguments = parser.parse_args()

    missing = []
    for name in arguments.guides:
        with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
            folder = (arguments.folder or Path(scratch)) / name
            folder.mkdir(parents=True)
            needs_torch = "pip install torch" in GUIDES[name].read_text()
            python = torch_python() if needs_torch else Path(sys.executable)
            with installed(BUILD, python, folder) as environment:
                lines = follow(GUIDES[name], folder, environment)
            missing += [f"{name} shows: {line}" for line in lines]
    if missing:
        raise SystemExit("\n".join(["These lines were not printed.", *missing]))


if __name__ == "__main__":
    main()
