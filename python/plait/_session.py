"""A compiled model, behind ONNX Runtime's interface."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike, NDArray

from plait import _native
from plait._arrays import SPELLINGS, as_input, as_output
from plait._native import Error
from plait._options import RunOptions, SessionOptions
from plait._providers import Provider, choose_provider

ModelSource = str | os.PathLike[str] | bytes


@dataclass(frozen=True)
class NodeArg:
    """An input or an output of a model."""

    name: str
    type: str
    """In ONNX's words: "tensor(float)"."""
    shape: list[int | str]
    """For each axis, its size, or the symbol or expression that gives it."""


class InferenceSession:
    """An ONNX model, compiled once for all input sizes. Many threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
        *,
        disabled_optimizers: Iterable[str] | None = None,
    ) -> None:
        self._provider = choose_provider(providers)
        self._options = sess_options or SessionOptions()
        self._executable = _compile(path_or_bytes, self._options)
        self._input_dtypes = {port.name: port.dtype for port in self._executable.inputs}
        self._output_dtypes = [port.dtype for port in self._executable.outputs]
        self._output_positions = {port.name: i for i, port in enumerate(self._executable.outputs)}

    def get_inputs(self) -> list[NodeArg]:
        return [_describe(port) for port in self._executable.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [_describe(port) for port in self._executable.outputs]

    def get_providers(self) -> list[str]:
        return [self._provider]

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
    ) -> None:
        self._provider = choose_provider(providers)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """Gives the named outputs, or all of them, as new arrays. Releases the GIL meanwhile."""
        positions = self._find_outputs(output_names)
        expected = self._input_dtypes
        inputs = [as_input(name, value, expected.get(name)) for name, value in input_feed.items()]
        outputs = self._executable.run(inputs)
        return [as_output(outputs[i], self._output_dtypes[i]) for i in positions]

    def _find_outputs(self, names: Sequence[str] | None) -> Sequence[int]:
        if not names:
            return range(len(self._output_dtypes))
        if isinstance(names, str):
            raise Error(f'expected a list of output names, got the string "{names}"')
        try:
            return [self._output_positions[name] for name in names]
        except KeyError as error:
            known = ", ".join(f'"{name}"' for name in self._output_positions)
            raise Error(f'the model has no output "{error.args[0]}"; it has {known}') from None


def _compile(model: ModelSource, options: SessionOptions) -> _native.Executable:
    threads = options.intra_op_num_threads
    if threads < 0:
        raise Error(f"intra_op_num_threads must be 0 or more, not {threads}")
    for name in ("enable_profiling", "optimized_model_filepath"):
        if getattr(options, name):
            warnings.warn(f"Plait ignores {name}, and writes no such file", stacklevel=3)

    if isinstance(model, bytes | bytearray | memoryview):
        return _native.compile_bytes(bytes(model), threads, bool(options.precise))
    if isinstance(model, str | os.PathLike):
        return _native.compile_file(model, threads, bool(options.precise))
    raise TypeError(f"expected a path or a model's bytes, got {type(model).__name__}")


def _describe(port: _native.Port) -> NodeArg:
    shape = [extent.text if extent.size is None else extent.size for extent in port.shape]
    return NodeArg(port.name, f"tensor({SPELLINGS[port.dtype].onnx})", shape)
