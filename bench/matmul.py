"""One matrix product on one thread, as a share of the core's multiply-add peak.

As a script, it is the worker that runs at that peak.
"""

import ctypes
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from onnx import TensorProto, helper, numpy_helper, save

from cache import cache_folder
from contestants import Contestant, contest, save_feed
from inputs import noise
from prepare import run
from results import Row
from runtimes import PEERS
from settings import Settings
from timing import Call, serve
from workers import script, start_worker

ROWS, DEPTH, COLUMNS = 128, 384, 1536
OPERATIONS = 2 * ROWS * DEPTH * COLUMNS
TITLE = f"{ROWS} by {DEPTH} by {COLUMNS}"


def write_model(path: Path) -> Path:
    weights = noise(DEPTH, COLUMNS)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["input", "weights"], ["output"])],
        "matmul",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["rows", DEPTH])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, ["rows", COLUMNS])],
        [numpy_helper.from_array(weights, "weights")],
    )
    save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def peak_workload() -> Call:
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


def measure_matmul(settings: Settings) -> Iterator[Row]:
    rows = save_feed(settings.scratch / "rows.npz", {"input": noise(ROWS, DEPTH, seed=1)})
    path = write_model(settings.scratch / "matmul.onnx")
    contestants = {runtime: Contestant(runtime, path, rows) for runtime in ("plait", *PEERS)}
    with start_worker(script("matmul.py"), 1, {}) as peak:
        yield contest(settings, contestants, 1, peak=peak).row("matmul", TITLE)


if __name__ == "__main__":
    workload = peak_workload()
    serve({}, lambda: workload)
