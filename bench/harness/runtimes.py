"""The runtimes under comparison. Each opens a model's file and gives a function that runs it.

A runtime is imported when it is asked for, so that a process's memory is that of one alone.
"""

import importlib
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from models.inputs import Feed, Runner

# Plait's outputs are checked against this peer's.
REFERENCE = "onnxruntime"
PEERS = (REFERENCE, "openvino")
LLAMA = "llama.cpp"
# With flash attention, and without: which is faster depends on the work.
LLAMAS = (LLAMA, f"{LLAMA}-unfused")
# These two leave f32: Plait with the option `fast`, and OpenVINO in the precision that it chooses.
FAST, OPENVINO_DEFAULT = "fast", "openvino-default"
PRECISE = "precise"  # Plait with that option.
# For the runtimes that are not named after their modules.
MODULES = {
    FAST: "plait",
    PRECISE: "plait",
    OPENVINO_DEFAULT: "openvino",
    "exported": "inference.exported",
}


def library(runtime: str) -> Any:
    """Imports it with its telemetry off. OpenVINO has none if that package cannot be imported."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    return importlib.import_module(MODULES.get(runtime, runtime))


def session_arguments(runtime: str, threads: int) -> dict[str, Any]:
    """For a library with ONNX Runtime's interface, whose default is to optimize all that it can."""
    options = library(runtime).SessionOptions()
    options.intra_op_num_threads = threads
    if runtime in (FAST, PRECISE):
        setattr(options, runtime, True)
    return {"sess_options": options, "providers": ["CPUExecutionProvider"]}


def open_session(runtime: str, path: Path, threads: int) -> Runner:
    session = library(runtime).InferenceSession(str(path), **session_arguments(runtime, threads))
    return partial(session.run, None)


@cache
def openvino_core() -> Any:
    return library("openvino").Core()


@cache
def openvino_precision() -> str:
    """Its default on this CPU: "bf16" where that has instructions for it."""
    hint = openvino_core().get_property("CPU", "INFERENCE_PRECISION_HINT")
    return str(hint.get_type_name())


def compile_openvino(runtime: str, path: Path, threads: int, only_feed: Feed | None = None) -> Any:
    """Fixes the shapes to those of `only_feed`, as OpenVINO's manual advises for speed."""
    core = openvino_core()
    model = core.read_model(path)
    if only_feed:
        model.reshape({name: list(array.shape) for name, array in only_feed.items()})
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    if runtime != OPENVINO_DEFAULT:
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    return core.compile_model(model, "CPU", settings)


def openvino_runner(compiled: Any) -> Runner:
    """It copies nothing, so each call overwrites the outputs of the last."""
    request = compiled.create_infer_request()
    return lambda feed: request.infer(feed, share_inputs=True, share_outputs=True).to_tuple()


def open_for(runtime: str, path: Path, threads: int, feed: Feed) -> Runner:
    """For feeds that have the shapes of this one."""
    if runtime in ("openvino", OPENVINO_DEFAULT):
        return openvino_runner(compile_openvino(runtime, path, threads, feed))
    if runtime == "exported":
        return library(runtime).open_exported(path, threads, feed)  # type: ignore[no-any-return]
    return open_session(runtime, path, threads)


open_plait: Callable[[Path, int], Runner] = partial(open_session, "plait")
open_reference: Callable[[Path, int], Runner] = partial(open_session, REFERENCE)
