"""Compiles ONNX models to native code, and runs them.

The interface is ONNX Runtime's: code written for its common calls runs after
`import plait as onnxruntime`.
"""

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
from plait._session import InferenceSession, NodeArg

__version__: str = _native.version

__all__ = [
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]
