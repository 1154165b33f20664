"""One call of a 64-128-128-10 MLP at batch 1, from C++ and from Python, against ONNX Runtime."""

import itertools
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from harness.contestants import Contestant, contest, save_feed
from harness.results import Row
from harness.runtimes import REFERENCE, library
from harness.settings import Settings
from models.inputs import noise

WIDTHS = (64, 128, 128, 10)
# A line of `small_call.cpp`'s.
TIMES = re.compile(r"(1 thread|default threads) +([\d.]+) us, ONNX Runtime +([\d.]+) us")


def perceptron() -> onnx.ModelProto:
    """As PyTorch exports it, with a batch of any size."""
    random = np.random.default_rng(0)
    nodes, weights, value = [], [], "x"
    for i, (before, after) in enumerate(itertools.pairwise(WIDTHS)):
        if i > 0:
            nodes.append(helper.make_node("Relu", [value], [value := f"active{i}"]))
        for name, shape in ((f"weight{i}", (after, before)), (f"bias{i}", (after,))):
            array = random.standard_normal(shape) / before**0.5
            weights.append(numpy_helper.from_array(array.astype(np.float32), name))
        operands = [value, f"weight{i}", f"bias{i}"]
        nodes.append(helper.make_node("Gemm", operands, [value := f"sum{i}"], transB=1))
    nodes[-1].output[0] = "y"
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", WIDTHS[0]])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["batch", WIDTHS[-1]])
    graph = helper.make_graph(nodes, "perceptron", [x], [y], weights)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])


def compare_in_cpp(settings: Settings, path: Path) -> Iterator[Row]:
    """The program runs both sides, on one thread and on all, and fails if they disagree."""
    peer = next(Path(library(REFERENCE).__file__).with_name("capi").glob("libonnxruntime.so*"))
    with settings.folder() as cache:
        printed = subprocess.check_output(
            [settings.build / "bench" / "small_call", path, peer],
            env={**os.environ, **settings.plait_environment(cache)},
            text=True,
        )
    for setting, ours, theirs in TIMES.findall(printed):
        threads = 1 if setting == "1 thread" else len(os.sched_getaffinity(0))
        seconds = {"plait": float(ours) / 1e6, REFERENCE: float(theirs) / 1e6}
        yield Row("call", "From C++", threads, seconds, {REFERENCE: float(theirs) / float(ours)})


def measure_call(settings: Settings) -> Iterator[Row]:
    path = settings.scratch / "perceptron.onnx"
    onnx.save(perceptron(), path)
    yield from compare_in_cpp(settings, path)
    feed = save_feed(settings.scratch / "perceptron.npz", {"x": noise(1, WIDTHS[0])})
    contestants = {runtime: Contestant(runtime, path, feed) for runtime in ("plait", REFERENCE)}
    for threads in settings.threads:
        yield contest(settings, contestants, threads).row("call", "From Python")
