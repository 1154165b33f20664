"""Plait as an ONNX backend, for `onnx.backend.test.BackendTest` and its like. Needs `onnx`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper
from onnx.backend import base

from plait._native import Error
from plait._providers import CPU, CUDA, find_obstacle
from plait._session import InferenceSession

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

_Inputs = Mapping[str, ArrayLike] | Sequence[ArrayLike] | ArrayLike


class BackendRep(base.BackendRep):
    """A compiled model."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._input_names = [port.name for port in session.get_inputs()]
        output_names = [port.name for port in session.get_outputs()]
        self._outputs = base.namedtupledict("Outputs", output_names)

    def run(self, inputs: _Inputs, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the model's order, or one array. Outputs index by name too."""
        return self._outputs(*self._session.run(None, _by_name(self._input_names, inputs)))


class Backend(base.Backend):
    """Compiles and runs ONNX models. Keyword arguments that are not named here are ignored."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """True for "CPU", and for "CUDA" or "CUDA:N" if CUDA can be used."""
        kind = device.partition(":")[0]
        return kind == "CPU" or (kind == "CUDA" and not find_obstacle(CUDA))

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Says nothing of the model's ops: `prepare` names those that it refuses."""
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Compiles the model for `device`, which is "CPU", "CUDA" or "CUDA:N"."""
        if not cls.supports_device(device):
            raise Error(f'the device "{device}" is not available; "CPU" is')
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        kind, _, index = device.partition(":")
        provider = (CUDA if kind == "CUDA" else CPU, {"device_id": index or 0})
        return BackendRep(InferenceSession(source, providers=[provider]))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: _Inputs,
        device: str = "CPU",
        outputs_info: object = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Compiles the node for these inputs, at `opset_version` or else the newest opset."""
        feed = _by_name([name for name in node.input if name], inputs)
        arrays = {name: np.asarray(value) for name, value in feed.items()}
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        results = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        opsets = {node.domain: 1, "": kwargs.get("opset_version", onnx.defs.onnx_opset_version())}
        model = helper.make_model(
            helper.make_graph([node], node.op_type, ports, results),
            opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        )
        return cls.run_model(model, arrays, device)


def _by_name(names: Sequence[str], inputs: _Inputs) -> Mapping[str, ArrayLike]:
    if isinstance(inputs, Mapping):
        return inputs
    values: Sequence[Any] = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise Error(f"expected a value for each of the inputs {list(names)}, got {len(values)}")
    return dict(zip(names, values, strict=True))


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
