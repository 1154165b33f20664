"""Compiles the benchmark's small C++ libraries, which do not depend on Plait, for this machine."""

import ctypes
import os
import re
import subprocess
import tempfile
import zlib
from functools import cache
from pathlib import Path

from harness.cache import cache_folder

SOURCES = Path(__file__).resolve().parents[1] / "native"
FLAGS = ("-std=c++20", "-O2", "-ffp-contract=fast", "-pthread", "-shared", "-fPIC")


def processor_flags() -> list[str]:
    """What `-march=native` goes by."""
    return re.findall(r"^(?:flags|Features).*", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[:1]


@cache
def build(name: str, *flags: str) -> Path:
    """The library takes its place in one step, as another process may be building it too."""
    source = SOURCES / f"{name}.cpp"
    recipe = repr((source.read_text(), FLAGS, flags, processor_flags()))
    library = cache_folder() / f"{name}-{zlib.crc32(recipe.encode()):08x}.so"
    if library.exists():
        return library
    with tempfile.TemporaryDirectory(dir=library.parent) as staging:
        made = Path(staging, library.name)
        compiler = os.environ.get("CXX", "c++")
        subprocess.run([compiler, *FLAGS, *flags, source, "-o", made], check=True)
        return made.replace(library)


def load(name: str, *flags: str) -> ctypes.CDLL:
    return ctypes.CDLL(str(build(name, *flags)))
