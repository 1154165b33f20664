"""Reads a convolutional network from its ONNX file, so that the peers train just what Plait does.

The exporter has folded each batch norm into the weight and the bias of its convolution.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import onnx
from onnx import helper, numpy_helper

from training.worker import Weights

Tensor = TypeVar("Tensor")


@dataclass(frozen=True)
class Layer:
    op: str
    inputs: tuple[str, ...]
    output: str
    attributes: dict[str, Any]


def read_layer(node: onnx.NodeProto) -> Layer:
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if node.op_type == "Constant":
        attributes["value"] = numpy_helper.to_array(attributes["value"]).item()
    return Layer(node.op_type, tuple(node.input), node.output[0], attributes)


def read_network(path: Path) -> tuple[list[Layer], Weights]:
    graph = onnx.load(path).graph
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return list(map(read_layer, graph.node)), weights


def run_network(
    layers: Sequence[Layer],
    ops: Mapping[str, Callable[..., Tensor]],
    weights: Mapping[str, Tensor],
    images: Tensor,
) -> Tensor:
    """Each of `ops` takes a node's inputs, and its attributes as keywords."""
    values = {**weights, "input": images}
    for layer in layers:
        inputs = [values[name] for name in layer.inputs]
        values[layer.output] = ops[layer.op](*inputs, **layer.attributes)
    return values[layers[-1].output]
