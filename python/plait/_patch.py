"""Makes ONNX Runtime's own classes give sessions of Plait's. Needs `onnxruntime`.

The classes are changed in place, not replaced, because a library may already have imported them by
name, or derived its own from them. A new object becomes an instance of both its own class and
Plait's, and the methods that the two share look at which kind of object they are called on.
"""

import functools
import inspect
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import onnxruntime
from numpy.typing import NDArray

from plait import _native
from plait._arrays import SPELLINGS, Value, find_dtype, view_of
from plait._binding import IOBinding
from plait._native import DType, Error
from plait._options import RunOptions, SessionOptions
from plait._ports import NodeArg, with_declared_names
from plait._providers import CPU, Choice, Provider, choose_provider
from plait._session import InferenceSession
from plait._source import ModelSource

Method = Callable[..., Any]

# These give a model other weights. ONNX Runtime's options cannot be asked for them afterwards, so
# the calls are recorded: a session that overlooked one would give wrong results.
_WEIGHT_SETTERS = (
    (onnxruntime.SessionOptions, "add_initializer"),
    (onnxruntime.SessionOptions, "add_external_initializers"),
    (onnxruntime.SessionOptions, "add_external_initializers_from_files_in_memory"),
    (onnxruntime.RunOptions, "add_active_adapter"),
)
_weights_set_by: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()

_construct_their_session = onnxruntime.InferenceSession.__init__


class PatchedSession(InferenceSession):
    """Follows ONNX Runtime where a session of `plait` itself is stricter, or says more."""

    _unwritten_files = ("enable_profiling",)

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, object]] | None = None,
        **kwargs: Any,
    ) -> None:
        options = sess_options or onnxruntime.SessionOptions()
        _refuse_other_weights(options)
        if options.optimized_model_filepath:
            # ONNX Runtime's optimizer and quantizer make a session only to have it write this file.
            writer = object.__new__(onnxruntime.InferenceSession)
            arguments = path_or_bytes, options, providers, provider_options
            _construct_their_session(writer, *arguments, **kwargs)
        super().__init__(path_or_bytes, options, providers, provider_options)

    def __reduce__(self) -> tuple[Any, ...]:
        """Names the class that the program asked for, as pickle cannot find the blended one."""
        return object.__new__, (type(self).__bases__[0],), self.__getstate__()

    def _choose(
        self, wanted: Sequence[Provider] | None, options: Sequence[Mapping[str, object]] | None
    ) -> Choice:
        entries = [wanted] if isinstance(wanted, str) else wanted or []
        # Every build of ONNX Runtime lists Azure's provider, which runs no standard op.
        return choose_provider([*entries, CPU], options, {"AzureExecutionProvider"})

    def _describe(self, ports: Sequence[_native.Port]) -> list[NodeArg]:
        return [with_declared_names(port, self._size_names) for port in super()._describe(ports)]

    def _check_run_options(self, options: RunOptions) -> None:
        _refuse_other_weights(options)
        super()._check_run_options(options)

    def _as_value(self, array: NDArray[Any]) -> Value:
        # A value that merely wrapped `array` would not keep it alive for the views that it gives.
        dtype = find_dtype(array.dtype)
        element_type = SPELLINGS[dtype].number if dtype is DType.bf16 else array.dtype.type
        value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, element_type)
        view_of(value)[...] = array
        return cast(Value, value)

    def io_binding(self) -> IOBinding:
        return cast(IOBinding, onnxruntime.IOBinding(self))


def install() -> None:
    if hasattr(onnxruntime.InferenceSession.__init__, "plait_class"):
        return
    _divert(onnxruntime.InferenceSession, PatchedSession, lambda *_, **__: True)
    _divert(onnxruntime.IOBinding, IOBinding, lambda session: isinstance(session, InferenceSession))
    for options, name in _WEIGHT_SETTERS:
        if hasattr(options, name):
            setattr(options, name, _recording(getattr(options, name), name))


def _divert(theirs: Any, ours: Any, applies: Callable[..., bool]) -> None:
    """From now on, `theirs(...)` is also one of `ours`, wherever `applies` to its arguments."""
    their_init = theirs.__init__

    @functools.wraps(their_init)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        if not isinstance(self, ours) and applies(*args, **kwargs):
            self.__class__ = _blend(self.__class__, ours)
        (ours.__init__ if isinstance(self, ours) else their_init)(self, *args, **kwargs)

    vars(init)["plait_class"] = ours
    theirs.__init__ = init
    for name, their_method in inspect.getmembers(theirs, inspect.isfunction):
        if not name.startswith("_"):
            setattr(theirs, name, _either(ours, getattr(ours, name, _lacking(name)), their_method))


@functools.cache
def _blend(asked_for: type, ours: type) -> type:
    return type(asked_for.__name__, (asked_for, ours), {"__module__": ours.__module__})


def _either(ours: type, our_method: Method, their_method: Method) -> Method:
    @functools.wraps(their_method)
    def method(self: object, *args: Any, **kwargs: Any) -> Any:
        return (our_method if isinstance(self, ours) else their_method)(self, *args, **kwargs)

    return method


def _lacking(name: str) -> Method:
    def method(*_: Any, **__: Any) -> None:
        raise Error(f"Plait does not support ONNX Runtime's {name}")

    return method


def _recording(setter: Method, name: str) -> Method:
    @functools.wraps(setter)
    def method(options: object, *args: Any, **kwargs: Any) -> Any:
        _weights_set_by[options] = name
        return setter(options, *args, **kwargs)

    return method


def _refuse_other_weights(options: object) -> None:
    if not isinstance(options, SessionOptions | RunOptions) and options in _weights_set_by:
        raise Error(
            f"Plait cannot take weights from {_weights_set_by[options]}; store them in the model"
        )
