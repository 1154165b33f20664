"""The runtimes under comparison. Each opens an ONNX file and gives a function that runs it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType

import onnxruntime
import plait

from inputs import Runner


def open_session(library: ModuleType, path: Path, threads: int) -> Runner:
    """For a library with ONNX Runtime's interface, whose default is to optimize all that it can."""
    options = library.SessionOptions()
    options.intra_op_num_threads = threads
    session = library.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    return partial(session.run, None)


# Plait's outputs are checked against this peer's.
REFERENCE = "onnxruntime"

PEERS: dict[str, Callable[[Path, int], Runner]] = {
    "onnxruntime": partial(open_session, onnxruntime),
}


def open_plait(path: Path, threads: int) -> Runner:
    return open_session(plait, path, threads)


def open_peers(path: Path, threads: int) -> dict[str, Runner]:
    return {name: open_peer(path, threads) for name, open_peer in PEERS.items()}
