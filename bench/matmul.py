"""One matrix product on one thread, as a share of the core's multiply-add peak."""

import ctypes
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save

from agreement import relative_error
from cache import cache_folder
from prepare import run
from runtimes import REFERENCE, open_peers, open_plait
from timing import median_seconds

ROWS, DEPTH, COLUMNS = 128, 384, 1536
OPERATIONS = 2 * ROWS * DEPTH * COLUMNS


@dataclass(frozen=True)
class MatmulResult:
    shape: tuple[int, int, int]
    error: float
    peak_gflops: float
    gflops: dict[str, float]  # For Plait and each peer.


def write_model() -> Path:
    weights = np.random.default_rng(0).standard_normal((DEPTH, COLUMNS), dtype=np.float32)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["input", "weights"], ["output"])],
        "matmul",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["rows", DEPTH])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, ["rows", COLUMNS])],
        [numpy_helper.from_array(weights, "weights")],
    )
    path = cache_folder() / "matmul.onnx"
    save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def peak_workload() -> Callable[[], object]:
    """A function that does the product's number of operations, and touches no memory."""
    source = Path(__file__).with_name("fma_peak.cpp")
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


def measure_matmul(rounds: int) -> MatmulResult:
    path = write_model()
    feed = {"input": np.random.default_rng(1).standard_normal((ROWS, DEPTH), dtype=np.float32)}
    runners = {"plait": open_plait(path, 1), **open_peers(path, 1)}
    error = relative_error(runners["plait"](feed), runners[REFERENCE](feed))

    calls = {name: partial(runner, feed) for name, runner in runners.items()}
    seconds = median_seconds({**calls, "peak": peak_workload()}, rounds)
    gflops = {name: OPERATIONS / time / 1e9 for name, time in seconds.items()}
    peak = gflops.pop("peak")
    return MatmulResult((ROWS, DEPTH, COLUMNS), error, peak, gflops)
