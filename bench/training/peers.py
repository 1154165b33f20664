"""Starts PyTorch and JAX, each in the surroundings in which it is fastest on this machine.

MKL takes a slow path on some AMD CPUs. So PyTorch's large product is timed with MKL and with
OpenBLAS, and its workers get the faster one. Preloaded, OpenBLAS takes over all of MKL's `sgemm`
calls: forward, backward, in attention and under `torch.compile`.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from pathlib import Path

from harness import avx2, processor
from harness.cache import cache_folder
from harness.results import Row
from harness.settings import Settings
from harness.workers import Worker, medians, python_module, race, script, start_worker
from prepare import torch_python
from training.product_worker import INPUTS, OPERATIONS, OUTPUTS, ROWS
from training.workloads import FINE_TUNINGS

Environment = dict[str, str | Path]

# Each one's worker, and its flags.
TRAINERS = {
    "eager": ("pytorch_worker",),
    "torch.compile": ("pytorch_worker", "--compile"),
    "jax": ("jax_worker",),
}
# By default glibc gives large blocks back to the system, and each step faults them in.
KEEP_MEMORY: Environment = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 40),
}
# Slow, but small: with glibc's own threshold, the heap fragments to nearly twice the size.
RETURN_MEMORY: Environment = {"MALLOC_MMAP_THRESHOLD_": str(1 << 20)}
PRODUCT_SECONDS = 0.5


def library(name: str) -> list[Path]:
    """From the peers' environment, if it is there."""
    return list(torch_python().parent.parent.glob(f"lib/{name}"))


def pytorch_environment(blas: str) -> Environment:
    # conda-forge's torch.compile does not link SLEEF, and without it gives up on vectors.
    preloaded = library("libsleef.so") + (library("libopenblas.so.0") if blas == "openblas" else [])
    environment: Environment = {"LD_PRELOAD": " ".join(map(str, preloaded))}
    if "avx512f" in processor.features() and not avx2.is_held():
        # In a virtual machine, OpenBLAS takes a Zen 5 for a Haswell.
        environment["OPENBLAS_CORETYPE"] = "SkylakeX"
    return environment


@cache
def product_seconds() -> dict[str, float]:
    """For a layer's three products in each library, and for as many operations at the peak."""
    choices = ("mkl", "openblas") if library("libopenblas.so.0") else ("mkl",)
    environments = {blas: pytorch_environment(blas) for blas in choices}
    environments["jax"] = {}
    program = python_module("training.product_worker", torch_python())
    with ExitStack() as stack:
        workers = {
            name: stack.enter_context(start_worker((*program, name), 1, environment | KEEP_MEMORY))
            for name, environment in environments.items()
        }
        peak = start_worker([*script("run_peak.py"), f"--operations={OPERATIONS}"], 1, {})
        return medians(race(workers | {"peak": stack.enter_context(peak)}, PRODUCT_SECONDS))


def measure_products(_: Settings) -> Iterator[Row]:
    yield Row("peer products", f"{ROWS} by {INPUTS} by {OUTPUTS}", 1, product_seconds())


def fastest_blas() -> str:
    seconds = product_seconds()
    return min(seconds.keys() & {"mkl", "openblas"}, key=seconds.__getitem__)


def compiled_code(compiler: str, threads: int | str) -> Path:
    """The code depends on the count of threads, and the caches' keys do not."""
    return cache_folder() / compiler / (f"{threads}-avx2" if avx2.is_held() else str(threads))


def peer_environment(peer: str, network: str, threads: int) -> Environment:
    if peer == "jax":
        return {
            "JAX_COMPILATION_CACHE_DIR": compiled_code("jax", threads),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
    kind = "any" if network in FINE_TUNINGS else threads
    return pytorch_environment(fastest_blas()) | {
        "TORCHINDUCTOR_CACHE_DIR": compiled_code("torch-compile", kind),
        # Otherwise it starts processes, which would run on through the others' turns.
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    }


def start_peer(
    peer: str,
    network: str,
    threads: int,
    folder: str,
    *flags: str,
    allocator: Environment = KEEP_MEMORY,
) -> AbstractContextManager[Worker]:
    worker, *own_flags = TRAINERS[peer]
    program = python_module(f"training.{worker}", torch_python())
    environment = peer_environment(peer, network, threads) | allocator
    command = (*program, network, str(threads), folder, *own_flags, *flags)
    return start_worker(command, threads, environment)
