"""Models of one node, and the other implementations that they are compared with."""

from dataclasses import dataclass

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from onnx_models import load


@dataclass
class Fixed:
    """An input that the model holds as an initializer."""

    value: np.ndarray


def fixed(values, dtype=None):
    return Fixed(np.asarray(values, dtype))


def integers(*values):
    return Fixed(np.array(values, "i8"))


def floats(*values):
    return Fixed(np.array(values, "f4"))


def noise(*shape, dtype="f4", scale=1.0):
    return (scale * np.random.default_rng(shape).standard_normal(shape)).astype(dtype)


class Node:
    """An input is an array, `Fixed`, or None if it is left out. `op` may start with a domain."""

    def __init__(self, op, *inputs, opset=22, outputs=1, **attributes):
        names = ["" if x is None else f"in{i}" for i, x in enumerate(inputs)]
        named = dict(zip(names, inputs, strict=True))
        domain, _, op = op.rpartition(".")
        results = [f"out{i}" for i in range(outputs)]
        self.node = helper.make_node(op, names, results, domain=domain, **attributes)
        self.fixed = {name: x.value for name, x in named.items() if isinstance(x, Fixed)}
        self.feeds = {
            name: np.asarray(x)
            for name, x in named.items()
            if isinstance(x, np.ndarray | np.generic)
        }
        self.opset = opset
        self.name = "-".join([op, *(f"{key}={value}" for key, value in attributes.items())])

    def model(self, symbolic=False):
        """With `symbolic`, the extents of every input but a plain list are symbols."""
        ports = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(x.dtype),
                [None] * x.ndim if symbolic and x.ndim > 1 else x.shape,
            )
            for name, x in self.feeds.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in self.node.output]
        weights = [numpy_helper.from_array(x, name) for name, x in self.fixed.items()]
        graph = helper.make_graph([self.node], "test", ports, results, weights)
        opsets = [helper.make_opsetid("", self.opset)]
        if self.node.domain:
            opsets.append(helper.make_opsetid(self.node.domain, 1))
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def by_plait(self, symbolic=False):
        return load(self.model(symbolic)).run(None, self.feeds)

    def by_onnxruntime(self):
        return onnxruntime.InferenceSession(self.model().SerializeToString()).run(None, self.feeds)

    def by_reference(self):
        return [np.asarray(y) for y in ReferenceEvaluator(self.model()).run(None, self.feeds)]
