"""Holds Plait and its peers to AVX2 on a newer CPU, so that it stands in for an older one.

Plait has PLAIT_MAX_ISA for that. ONNX Runtime has no such switch, but like every other peer it
chooses its kernels by what CPUID says. So each worker starts with `native/hide_features.cpp`
preloaded, which takes AVX-512, VNNI, bf16 and AMX out of CPUID's answers, for that process alone.
"""

import os
import platform
from pathlib import Path

from harness import native

HIDER = "hide_features"


def is_held() -> bool:
    return os.environ.get("PLAIT_MAX_ISA") == "avx2"


def hold() -> None:
    """For this process, which must not have imported a peer yet, and for each later worker."""
    if platform.machine() != "x86_64":
        raise SystemExit(f"--avx2 needs an x86 CPU, but this one is {platform.machine()}")
    os.environ["PLAIT_MAX_ISA"] = "avx2"
    native.load(HIDER)


def launcher(preloaded: str | Path) -> list[str]:
    """What goes before a worker's command, which may have `preloaded` libraries of its own."""
    return ["env", f"LD_PRELOAD={native.build(HIDER)} {preloaded}"] if is_held() else []
