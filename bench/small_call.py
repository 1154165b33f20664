"""One call of a 64-128-128-10 MLP at batch 1, from C++ and from Python, against ONNX Runtime."""

import itertools
import statistics
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import plait
from onnx import helper, numpy_helper

WIDTHS = (64, 128, 128, 10)
CALLS = 1000
ROUNDS = 51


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


def compare_in_python(path: Path) -> None:
    feed = {"x": np.ones((1, WIDTHS[0]), np.float32)}
    calls = [partial(side.InferenceSession(path).run, None, feed) for side in (plait, onnxruntime)]
    rounds = [[timeit.timeit(call, number=CALLS) for call in calls] for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(times) / CALLS * 1e6 for times in zip(*rounds, strict=True))
    print(
        f"  Python, default threads {ours:5.2f} us, "
        f"ONNX Runtime {theirs:5.2f} us: {theirs / ours:.2f}x"
    )


def main(program: str) -> None:
    print(f"One call of a {'-'.join(map(str, WIDTHS))} MLP", flush=True)
    library = next(Path(onnxruntime.__file__).with_name("capi").glob("libonnxruntime.so*"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "perceptron.onnx"
        onnx.save(perceptron(), path)
        subprocess.run([program, path, library], check=True)
        compare_in_python(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
