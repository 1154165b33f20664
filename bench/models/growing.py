"""Graphs that can be made in any size, to show how compiling grows with the number of nodes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from models.inputs import Feed

BATCH = 8
WIDTH = 16


class Graph:
    """An ONNX graph as it is written, and inputs for it. Its batch is a symbol unless `fixed`."""

    def __init__(self, fixed: bool) -> None:
        self.fixed = fixed
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.feed: Feed = {}

    def floats(self, *shape: int) -> NDArray[np.float32]:
        return self.random.standard_normal(shape, np.float32)

    def input(self, array: NDArray[Any], symbol: str = "batch") -> str:
        name = f"input{len(self.inputs)}"
        shape = [len(array) if self.fixed else symbol, *array.shape[1:]]
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        self.feed[name] = array
        return name

    def constant(self, array: NDArray[Any]) -> str:
        name = f"constant{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def weight(self, inputs: int, outputs: int) -> str:
        return self.constant(self.floats(inputs, outputs) / np.float32(inputs**0.5))

    def several(self, op: str, inputs: Sequence[str], count: int, **attributes: Any) -> list[str]:
        names = [f"value{len(self.nodes)}_{i}" for i in range(count)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.several(op, inputs, 1, **attributes)[0]

    def model(self, outputs: Sequence[str]) -> onnx.ModelProto:
        ports = [helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, None) for y in outputs]
        graph = helper.make_graph(self.nodes, "growing", self.inputs, ports, self.initializers)
        return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])


def elementwise_chain(g: Graph, size: int) -> list[str]:
    x = y = g.input(g.floats(BATCH, WIDTH))
    for op in g.random.choice(["Add", "Sub", "Max", "Tanh", "Neg", "Sigmoid"], size):
        y = g.op(op, y, x) if op in ("Add", "Sub", "Max") else g.op(op, y)
    return [y]


def layer_chain(g: Graph, size: int) -> list[str]:
    y = g.input(g.floats(BATCH, WIDTH))
    for _ in range(size):
        hidden = g.op("Gemm", y, g.weight(WIDTH, WIDTH), g.constant(g.floats(WIDTH)))
        y = g.op("Add", y, g.op("Relu", hidden))
        y = g.op("LayerNormalization", y, g.constant(g.floats(WIDTH)))
    return [y]


def embeddings(g: Graph, size: int) -> list[str]:
    """As in a recommender: a table of its own size for each feature, and one layer on them all."""
    parts = []
    for rows in g.random.integers(10, 200, size):
        ids = g.input(g.random.integers(0, rows, BATCH))
        parts.append(g.op("Gather", g.constant(g.floats(rows, WIDTH)), ids))
    return [g.op("MatMul", g.op("Concat", *parts, axis=1), g.weight(size * WIDTH, WIDTH))]


def ragged_concat(g: Graph, size: int) -> list[str]:
    """Each part has a length of its own."""
    parts = [g.input(g.floats(1 + i % BATCH, WIDTH), f"length{i}") for i in range(size)]
    return [g.op("Relu", g.op("Concat", *parts, axis=0))]


def split(g: Graph, size: int) -> list[str]:
    """Each part is an output."""
    parts = g.several("Split", [g.input(g.floats(BATCH, size * 4))], size, axis=1, num_outputs=size)
    return [g.op("Relu", part) for part in parts]


def split_and_join(g: Graph, size: int) -> list[str]:
    parts = g.several("Split", [g.input(g.floats(BATCH, size * 4))], size, axis=1, num_outputs=size)
    return [g.op("Concat", *(g.op("Softmax", part) for part in reversed(parts)), axis=1)]


def split_by_lengths(g: Graph, size: int) -> list[str]:
    """A loop visits the parts, whose lengths are an input."""
    lengths = g.random.integers(1, 9, size)
    x = g.input(g.floats(lengths.sum(), 4))
    parts = g.op("SplitToSequence", x, g.input(lengths, "parts"))
    step = onnx.parser.parse_graph(f"""
        step (int64 i, bool go, seq(float[]) so_far) => (bool again, seq(float[]) longer) {{
            again = Identity(go)
            part = SequenceAt({parts}, i)
            result = Softmax <axis = 0> (part)
            longer = SequenceInsert(so_far, result)
        }}""")
    count, always = g.op("SequenceLength", parts), g.constant(np.array(True))
    results = g.op("Loop", count, always, g.op("SequenceEmpty"), body=step)
    return [g.op("ConcatFromSequence", results, axis=0)]


def dense_block(g: Graph, size: int) -> list[str]:
    """As in DenseNet, each layer reads the results of all before it."""
    growth = 8
    features = [g.input(g.floats(1, growth, 8, 8))]
    for layer in range(1, size + 1):
        channels = layer * growth
        scale, shift, mean = (g.constant(g.floats(channels)) for _ in range(3))
        variance = g.constant(1 + g.floats(channels) ** 2)
        joined = g.op("Concat", *features, axis=1)
        active = g.op("Relu", g.op("BatchNormalization", joined, scale, shift, mean, variance))
        weight = g.constant(g.floats(growth, channels, 1, 1) / np.float32(channels**0.5))
        features.append(g.op("Conv", active, weight))
    return [g.op("Concat", *features, axis=1)]


def wide_sum(g: Graph, size: int) -> list[str]:
    return [g.op("Sum", *(g.input(g.floats(BATCH, WIDTH)) for _ in range(size)))]


def ensemble(g: Graph, size: int) -> list[str]:
    """Many small networks on one input, and their mean."""
    x = g.input(g.floats(BATCH, WIDTH))
    hidden = [g.op("Relu", g.op("MatMul", x, g.weight(WIDTH, WIDTH))) for _ in range(size)]
    return [g.op("Mean", *(g.op("MatMul", each, g.weight(WIDTH, WIDTH)) for each in hidden))]


# Each with the larger of the two sizes at which it is timed.
GROWING: dict[str, tuple[Callable[[Graph, int], list[str]], int]] = {
    "elementwise-chain": (elementwise_chain, 5000),
    "layer-chain": (layer_chain, 1000),
    "embeddings": (embeddings, 1000),
    "ragged-concat": (ragged_concat, 500),
    "split": (split, 2000),
    "split-and-join": (split_and_join, 1000),
    "split-by-lengths": (split_by_lengths, 2000),
    "dense-block": (dense_block, 120),
    "wide-sum": (wide_sum, 2000),
    "ensemble": (ensemble, 500),
}


def grown(name: str, size: int, fixed: bool) -> tuple[onnx.ModelProto, Feed]:
    graph = Graph(fixed)
    outputs = GROWING[name][0](graph, size)
    return graph.model(outputs), graph.feed
