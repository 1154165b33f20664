"""Where the benchmarks keep what they download and build: outside the repository."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """`$PLAIT_BENCH_DIR`, else `$XDG_CACHE_HOME/plait-bench`, else `~/.cache/plait-bench`."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("PLAIT_BENCH_DIR") or base / "plait-bench").resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder
