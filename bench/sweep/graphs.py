"""The small ONNX graphs that the sweep times, and their inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from models.inputs import Feed

MICROSOFT = "com.microsoft"
OPSET = 21
IR_VERSION = 10
# A description spells out a constant or a list of at most so many.
FEW_VALUES = 10


class Free(int):
    """An extent that a real model may leave symbolic. Each object is one symbol."""


Shape = Sequence[int]


@dataclass(frozen=True)
class Input:
    array: NDArray[Any]
    shape: Shape  # The array's, in which some extents may be `Free`.


# A plain array is an initializer, and None an optional input that is left out.
Operand = Input | NDArray[Any] | None


@dataclass(frozen=True)
class Graph:
    nodes: Sequence[onnx.NodeProto]  # The outputs of the last are the graph's.
    operands: dict[str, Input | NDArray[Any]]
    opset: int = OPSET
    multiply_adds: int = 0  # By the op's definition. A better algorithm may need fewer.
    reads_all: bool = True  # False if it reads only about as much as it writes, as a gather does.

    def costing(self, multiply_adds: float) -> "Graph":
        return replace(self, multiply_adds=int(multiply_adds))

    def reading_part(self) -> "Graph":
        return replace(self, reads_all=False)

    def in_f64(self) -> "Graph":
        def widened(array: NDArray[Any]) -> NDArray[Any]:
            return array.astype(np.float64) if array.dtype.kind == "f" else array

        operands = {
            name: replace(it, array=widened(it.array)) if isinstance(it, Input) else widened(it)
            for name, it in self.operands.items()
        }
        return replace(self, operands=operands)

    def feed(self) -> Feed:
        return {name: it.array for name, it in self.operands.items() if isinstance(it, Input)}

    def operand_bytes(self) -> int:
        arrays = (it.array if isinstance(it, Input) else it for it in self.operands.values())
        return sum(array.nbytes for array in arrays)


def op(
    name: str, *operands: Operand, outputs: int = 1, opset: int = OPSET, **attributes: Any
) -> Graph:
    names = ["" if operand is None else f"x{place}" for place, operand in enumerate(operands)]
    node = helper.make_node(name, names, [f"y{place}" for place in range(outputs)], **attributes)
    given = {key: it for key, it in zip(names, operands, strict=True) if it is not None}
    return Graph([node], given, opset)


def program(*lines: str, **operands: Input | NDArray[Any]) -> Graph:
    """Each line is a node in ONNX's text format."""
    return Graph([onnx.parser.parse_node(line) for line in lines], operands)


def integers(*values: int) -> NDArray[np.int64]:
    return np.array(values, np.int64)


def as_model(graph: Graph, symbolic: bool) -> onnx.ModelProto:
    symbols: dict[int, str] = {}

    def dim(extent: int) -> int | str:
        if symbolic and isinstance(extent, Free):
            return symbols.setdefault(id(extent), f"n{len(symbols)}")
        return int(extent)

    inputs, initializers = [], []
    for name, operand in graph.operands.items():
        if isinstance(operand, Input):
            element = helper.np_dtype_to_tensor_dtype(operand.array.dtype)
            dims = list(map(dim, operand.shape))
            inputs.append(helper.make_tensor_value_info(name, element, dims))
        else:
            initializers.append(numpy_helper.from_array(operand, name))
    outputs = list(map(helper.make_empty_tensor_value_info, graph.nodes[-1].output))
    model = helper.make_model(
        helper.make_graph(graph.nodes, "case", inputs, outputs, initializers),
        opset_imports=[helper.make_opsetid("", graph.opset), helper.make_opsetid(MICROSOFT, 1)],
        ir_version=IR_VERSION,
    )
    return onnx.shape_inference.infer_shapes(model)


def describe(graph: Graph) -> str:
    """As in `Conv 1x3x224x224 64x3x7x7 strides=2,2`."""

    def operand_text(operand: Input | NDArray[Any]) -> str:
        if isinstance(operand, np.ndarray) and operand.ndim <= 1 and operand.size <= FEW_VALUES:
            return f"[{','.join(f'{round(value, 2)}' for value in operand.ravel().tolist())}]"
        return "x".join(map(str, operand.shape))

    def attribute_text(attribute: onnx.AttributeProto) -> str:
        value = helper.get_attribute_value(attribute)
        if isinstance(value, onnx.GraphProto | onnx.TensorProto):
            return ""
        values = value if isinstance(value, list) else [value]
        words = [it.decode() if isinstance(it, bytes) else f"{it:g}" for it in values]
        return f"{attribute.name}={','.join(words)}" if len(words) <= FEW_VALUES else ""

    words = [
        "+".join(node.op_type for node in graph.nodes),
        *map(operand_text, graph.operands.values()),
        *(attribute_text(attribute) for node in graph.nodes for attribute in node.attribute),
    ]
    return " ".join(filter(None, words))
