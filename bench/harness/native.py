"""Compiles the benchmark's small C++ libraries, which do not depend on Plait, for this machine."""

import ctypes
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from harness.cache import cache_folder

SOURCES = Path(__file__).resolve().parents[1] / "native"
FLAGS = ("-std=c++20", "-O2", "-ffp-contract=fast", "-pthread", "-shared", "-fPIC")


@cache
def build(name: str, *flags: str) -> Path:
    """The library takes its place in one step, as another process may have the last one loaded."""
    library = cache_folder() / f"{name}.so"
    with tempfile.TemporaryDirectory(dir=library.parent) as staging:
        made = Path(staging, library.name)
        compiler = os.environ.get("CXX", "c++")
        subprocess.run([compiler, *FLAGS, *flags, SOURCES / f"{name}.cpp", "-o", made], check=True)
        return made.replace(library)


def load(name: str, *flags: str) -> ctypes.CDLL:
    return ctypes.CDLL(str(build(name, *flags)))
