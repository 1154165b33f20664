"""A compiled model, behind ONNX Runtime's interface."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from plait import _native
from plait._arrays import InputLike, Value, as_input, as_output
from plait._binding import IOBinding
from plait._native import Error
from plait._options import RunOptions, SessionOptions
from plait._ports import NodeArg, describe, made_up_symbols
from plait._providers import Choice, Provider, choose_provider
from plait._source import ModelSource, Source
from plait._values import OrtValue


@dataclass(frozen=True)
class ModelMetadata:
    """What a model's file says about itself."""

    producer_name: str
    """The tool that wrote the file, such as "pytorch". It may be empty."""
    domain: str
    """The model's namespace, usually a reversed domain name."""
    version: int
    """The model's own version number, not that of the format."""
    description: str
    """The model's documentation."""
    graph_name: str
    """The name of the main graph."""
    graph_description: str
    """The main graph's documentation."""
    custom_metadata_map: dict[str, str]
    """Whatever the exporter added, such as the names of classes or a sample rate."""


class InferenceSession:
    """An ONNX model, compiled once for all input sizes. Many threads may run it at once."""

    _unwritten_files: tuple[str, ...] = ("enable_profiling", "optimized_model_filepath")
    """The options that ask for a file that this session does not write."""

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
        *,
        disabled_optimizers: Iterable[str] | None = None,
        enable_fallback: bool = True,
    ) -> None:
        """Loads and compiles a model.

        Args:
            path_or_bytes: An ONNX or .plait file, or its contents.
            sess_options: The number of threads and other options.
            providers: Names from `get_all_providers`, each alone or paired with its options. The
                first that is available is used; by default, the CPU.
            provider_options: The options of each provider: "device_id" and "use_tf32".
            disabled_optimizers: Has no effect.
            enable_fallback: Has no effect.
        """
        self._source = Source(path_or_bytes)
        model = self._source.load()
        self._optional_inputs, self._size_names, external_data = model.declarations()
        self._source.watch(external_data)
        self._options = sess_options or SessionOptions()
        for name in self._unwritten_files:
            if getattr(self._options, name):
                warnings.warn(f"Plait ignores {name}, and writes no such file", stacklevel=2)
        self._open(model, self._choose(providers, provider_options))
        self._model_path: str | None = None  # Private to ONNX Runtime, but its clients read it.
        if isinstance(path_or_bytes, str | os.PathLike):
            self._model_path = os.fspath(path_or_bytes)

    def _open(self, model: _native.Model, provider: Choice) -> None:
        # Compiling takes the model.
        metadata = ModelMetadata(**model.metadata())
        made_up = made_up_symbols(model.inputs)
        # The options may be ONNX Runtime's own, in which any negative count is the default too.
        options = _native.Options(
            max(self._options.intra_op_num_threads, 0),
            bool(getattr(self._options, "precise", False)),
            bool(getattr(self._options, "fast", False)),
            bool(getattr(self._options, "cache", True)),
            provider.device,
            provider.index,
            provider.tf32,
            dict(getattr(self._options, "expected_sizes", {})),
        )
        self._executable = self._compile(model, options)
        self._provider = provider
        # Clients read these two as well.
        self._providers = [provider.name]
        self._provider_options = {provider.name: provider.options()}
        self._metadata, self._made_up = metadata, made_up
        inputs = self._executable.inputs + self._optional_inputs
        self._input_dtypes = {port.name: port.dtype for port in inputs}
        self._output_dtypes = [port.dtype for port in self._executable.outputs]
        self._output_positions = {port.name: i for i, port in enumerate(self._executable.outputs)}

    def get_inputs(self) -> list[NodeArg]:
        """The name, type and shape of each input that a call must give."""
        return self._describe(self._executable.inputs)

    def get_outputs(self) -> list[NodeArg]:
        """The name, type and shape of each output."""
        return self._describe(self._executable.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that a call may leave out."""
        return self._describe(self._optional_inputs)

    def get_modelmeta(self) -> ModelMetadata:
        """What the model's file says about itself."""
        return self._metadata

    def get_providers(self) -> list[str]:
        """A list with the name of the one provider that runs the model."""
        return [self._provider.name]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The options of the provider in use, under its name."""
        return {self._provider.name: self._provider.options()}

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
    ) -> None:
        """Moves the session to the first available one of `providers`.

        For another device the model is loaded and compiled again, so its files must not have
        changed.
        """
        provider = self._choose(providers, provider_options)
        if provider != self._provider:
            self._open(self._source.load_again(), provider)

    def get_session_options(self) -> SessionOptions:
        """The options with which the session was made."""
        return self._options

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, InputLike],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """Runs the model, and returns its outputs as new arrays.

        `output_names` lists the outputs to return; None means all. `input_feed` has an array for
        each input, by name. Other Python threads run meanwhile.
        """
        positions = self._find_outputs(output_names)
        outputs = self._call(input_feed, run_options)
        return [as_output(outputs[i], self._output_dtypes[i]) for i in positions]

    # These go round any `run` of a subclass, which may well be written in terms of them.

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, Value],
        run_options: RunOptions | None = None,
    ) -> list[Value]:
        """Like `run`, but takes and returns `OrtValue`s."""
        outputs = InferenceSession.run(self, output_names, input_dict_ort_values, run_options)
        return [self._as_value(output) for output in outputs]

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Runs the model on the inputs and outputs that are bound in `iobinding`."""
        if getattr(iobinding, "_owner", None) is not self:
            raise Error("expected a binding from this session's io_binding()")
        iobinding._run(run_options)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, InputLike],
        callback: Callable[[list[NDArray[Any]], Any, str], None],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Starts `run` on another thread, and returns at once.

        That thread then calls `callback(outputs, user_data, error)`. `error` is the message of a
        failure, or "" after a success.
        """
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = InferenceSession.run(self, output_names, feed, run_options), ""
            except (Error, MemoryError) as error:
                outputs, message = [], str(error) or repr(error)
            callback(outputs, user_data, message)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        """A new, empty `IOBinding` for this session."""
        return IOBinding(self)

    def disable_fallback(self) -> None:
        """Has no effect: a call that fails is never tried again on another provider."""

    def enable_fallback(self) -> None:
        """Has no effect."""

    def end_profiling(self) -> str:
        """Returns "", since Plait writes no profile file."""
        return ""

    def _call(
        self,
        input_feed: Mapping[str, InputLike],
        run_options: RunOptions | None,
        bound: Sequence[tuple[int, _native.DType, NDArray[Any]]] = (),
        refuse: Callable[[int, NDArray[Any]], None] | None = None,
    ) -> list[NDArray[Any]]:
        """All the outputs, as the native module gives them."""
        expected = self._input_dtypes
        inputs = [as_input(name, value, expected.get(name)) for name, value in input_feed.items()]
        if run_options is not None:
            self._check_run_options(run_options)
        return self._executable.run(inputs, run_options, bound, refuse)

    def _choose(
        self, wanted: Sequence[Provider] | None, options: Sequence[Mapping[str, object]] | None
    ) -> Choice:
        return choose_provider(wanted, options)

    def _compile(
        self, model: _native.Model, options: _native.Options
    ) -> _native.Executable | _native.StatefulSession:
        return model.compile(options)

    def _describe(self, ports: Sequence[_native.Port]) -> list[NodeArg]:
        return [describe(port, self._made_up) for port in ports]

    def _as_value(self, array: NDArray[Any]) -> Value:
        return OrtValue(array)

    def _check_run_options(self, options: RunOptions) -> None:
        limit = getattr(options, "memory_limit", None)
        if limit is not None and not (isinstance(limit, int) and 0 <= limit < 2**63):
            raise Error(f"memory_limit must be None or a count of bytes, not {limit!r}")
        if options.terminate:
            raise Error("the call was stopped")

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
