"""A compiled model, behind ONNX Runtime's interface."""

import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from plait import _native
from plait._arrays import SPELLINGS, InputLike, as_input, as_output
from plait._native import Error
from plait._options import RunOptions, SessionOptions
from plait._providers import Choice, Provider, choose_provider

ModelSource = str | os.PathLike[str] | bytes


@dataclass(frozen=True)
class NodeArg:
    """An input or an output of a model."""

    name: str
    type: str
    """In ONNX's words: "tensor(float)"."""
    shape: list[int | str | None]
    """For each axis, its size, or an expression over the file's names for sizes, or else None."""


@dataclass(frozen=True)
class ModelMetadata:
    """What a model's file says about itself."""

    producer_name: str
    domain: str
    version: int
    description: str
    graph_name: str
    graph_description: str
    custom_metadata_map: dict[str, str]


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
        self._source = path_or_bytes
        self._options = sess_options or SessionOptions()
        _check_options(self._options)
        self._open(choose_provider(providers, provider_options))

    def _open(self, provider: Choice) -> None:
        model = _load(self._source)
        options = _native.Options(
            self._options.intra_op_num_threads,
            bool(self._options.precise),
            bool(self._options.cache),
            provider.device,
            provider.index,
            provider.tf32,
        )
        self._executable = self._compile(model, options)
        self._provider = provider
        self._metadata = ModelMetadata(**model.metadata())
        self._made_up = _made_up_symbols(model.inputs)
        self._input_dtypes = {port.name: port.dtype for port in self._executable.inputs}
        self._output_dtypes = [port.dtype for port in self._executable.outputs]
        self._output_positions = {port.name: i for i, port in enumerate(self._executable.outputs)}

    def get_inputs(self) -> list[NodeArg]:
        return self._describe(self._executable.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return self._describe(self._executable.outputs)

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_providers(self) -> list[str]:
        return [self._provider.name]

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
    ) -> None:
        """Another device loads and compiles the model again."""
        provider = choose_provider(providers, provider_options)
        if provider != self._provider:
            self._open(provider)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, InputLike],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """Gives the named outputs, or all of them, as new arrays. Releases the GIL meanwhile."""
        positions = self._find_outputs(output_names)
        expected = self._input_dtypes
        inputs = [as_input(name, value, expected.get(name)) for name, value in input_feed.items()]
        if run_options is not None:
            _check_run_options(run_options)
        outputs = self._executable.run(inputs, run_options)
        return [as_output(outputs[i], self._output_dtypes[i]) for i in positions]

    def _compile(
        self, model: _native.Model, options: _native.Options
    ) -> _native.Executable | _native.StatefulSession:
        return model.compile(options)

    def _describe(self, ports: Sequence[_native.Port]) -> list[NodeArg]:
        def entry(extent: _native.Extent) -> int | str | None:
            if extent.size is not None or self._made_up.search(extent.text):
                return extent.size
            return extent.text

        return [
            NodeArg(port.name, f"tensor({SPELLINGS[port.dtype].onnx})", [*map(entry, port.shape)])
            for port in ports
        ]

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


def _check_options(options: SessionOptions) -> None:
    threads = options.intra_op_num_threads
    if threads < 0:
        raise Error(f"intra_op_num_threads must be 0 or more, not {threads}")
    for name in ("enable_profiling", "optimized_model_filepath"):
        if getattr(options, name):
            warnings.warn(f"Plait ignores {name}, and writes no such file", stacklevel=3)


def _check_run_options(options: RunOptions) -> None:
    limit = options.memory_limit
    if limit is not None and not (isinstance(limit, int) and 0 <= limit < 2**63):
        raise Error(f"memory_limit must be None or a count of bytes, not {limit!r}")
    if options.terminate:
        raise Error("the call was stopped")


def _load(model: ModelSource) -> _native.Model:
    if isinstance(model, bytes | bytearray | memoryview):
        return _native.load_bytes(bytes(model))
    if isinstance(model, str | os.PathLike):
        return _native.load_file(model)
    raise TypeError(f"expected a path or a model's bytes, got {type(model).__name__}")


def _made_up_symbols(inputs: Sequence[_native.Port]) -> re.Pattern[str]:
    """The importer calls an unnamed axis "image_0", and a size that data decides "shape #0"."""
    unnamed = (
        rf"(?<!\w){re.escape(extent.text)}(?!\w)"
        for port in inputs
        for axis, extent in enumerate(port.shape)
        if extent.text == f"{port.name}_{axis}"
    )
    return re.compile("|".join([r" #\d", *unnamed]))
