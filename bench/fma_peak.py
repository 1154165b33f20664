"""Times multiply-adds that never leave the registers: a worker, as `timing.py` describes."""

import ctypes
import os
from functools import partial
from pathlib import Path

from harness.cache import cache_folder
from harness.timing import Call, serve
from inference.matmul import OPERATIONS
from prepare import run


def peak_workload() -> Call:
    """A function that does the product's number of operations, and touches no memory."""
    source = Path(__file__).parent / "native" / "fma_peak.cpp"
    binary = cache_folder() / "fma_peak.so"
    flags = ("-std=c++20", "-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC")
    run(os.environ.get("CXX", "c++"), *flags, source, "-o", binary)

    library = ctypes.CDLL(str(binary))
    library.operations_per_step.restype = ctypes.c_int64
    library.run_steps.argtypes = (ctypes.c_int64, ctypes.c_float)
    library.run_steps.restype = ctypes.c_float
    steps = OPERATIONS // library.operations_per_step()
    # At this rate the values grow by a factor of e in all: none overflows or turns subnormal.
    return partial(library.run_steps, steps, 1 / steps)


if __name__ == "__main__":
    workload = peak_workload()
    serve({}, lambda: workload)
