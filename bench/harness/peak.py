"""Calls that run at the machine's own limits."""

import ctypes
import mmap
from functools import partial

import numpy as np

from harness import avx2, native
from harness.timing import Call


def load(name: str) -> ctypes.CDLL:
    return native.load(name, "-march=haswell" if avx2.is_held() else "-march=native")


def multiply_adds(operations: int) -> Call:
    """A function that does so many operations in f32, and touches no memory."""
    library = load("fma_peak")
    library.operations_per_step.restype = ctypes.c_int64
    library.run_steps.argtypes = (ctypes.c_int64, ctypes.c_float)
    library.run_steps.restype = ctypes.c_float
    steps = operations // library.operations_per_step()
    # At this rate the values grow by a factor of e in all: none overflows or turns subnormal.
    return partial(library.run_steps, steps, 1 / steps)


def memory_reads(size: int, threads: int) -> Call:
    """A function that reads so many bytes, from huge pages if the system has them."""
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    array = np.frombuffer(memory, np.uint8)
    array.fill(1)  # Untouched pages would all be one page of zeros.
    library = load("read_memory")
    library.read_memory.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
    return partial(library.read_memory, array.ctypes, size, threads)
