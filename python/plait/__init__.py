"""A tensor compiler: lazy tensors with `jit` and `grad`, and sessions that run ONNX models.

The sessions' interface is ONNX Runtime's: code written for its common calls runs after
`import plait as onnxruntime`.
"""

import contextlib
import importlib
from types import ModuleType

from plait import _dtypes, _native, _standard, _tensors, _transforms, nn
from plait._binding import IOBinding
from plait._dtypes import *
from plait._native import Error
from plait._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from plait._ports import NodeArg
from plait._providers import get_all_providers, get_available_providers, get_device
from plait._session import InferenceSession, ModelMetadata
from plait._standard import *
from plait._stateful import StatefulSession
from plait._tensors import *
from plait._transforms import *
from plait._values import OrtValue

__version__: str = _native.version

__all__ = [
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "StatefulSession",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "nn",
    "patch_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]
__all__ += _dtypes.__all__
__all__ += _transforms.__all__
__all__ += _standard.__all__
__all__ += [name for name in vars(_tensors) if not name.startswith("_")]

with contextlib.suppress(ImportError):  # einops may not be installed.
    importlib.import_module("plait._einops")


def patch_onnxruntime() -> None:
    """From here on, `onnxruntime.InferenceSession(...)` makes a session of Plait's.

    That includes libraries that have already imported the class. Sessions that exist stay as they
    are.
    """
    from plait import _patch  # It needs the package `onnxruntime`.

    _patch.install()


def __getattr__(name: str) -> ModuleType:
    """`plait.backend` needs the package `onnx`, so it is imported only when it is used."""
    if name == "backend":
        return importlib.import_module("plait.backend")
    raise AttributeError(f"module 'plait' has no attribute '{name}'")
