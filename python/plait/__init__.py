"""Compiles ONNX models to native code, and runs them.

The interface is ONNX Runtime's: code written for its common calls runs after
`import plait as onnxruntime`.
"""

import importlib
from types import ModuleType

from plait import _native
from plait._binding import IOBinding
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
from plait._stateful import StatefulSession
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
    "patch_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]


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
