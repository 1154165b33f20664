"""Compiles ONNX models to native code, and runs them.

The interface is ONNX Runtime's: code written for its common calls runs after
`import plait as onnxruntime`.
"""

import importlib
from types import ModuleType

from plait import _native
from plait._native import Error
from plait._options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_default_logger_severity,
)
from plait._providers import get_available_providers, get_device
from plait._session import InferenceSession, ModelMetadata, NodeArg
from plait._stateful import StatefulSession

__version__: str = _native.version

__all__ = [
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "StatefulSession",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]


def __getattr__(name: str) -> ModuleType:
    """`plait.backend` needs the package `onnx`, so it is imported only when it is used."""
    if name == "backend":
        return importlib.import_module("plait.backend")
    raise AttributeError(f"module 'plait' has no attribute '{name}'")
