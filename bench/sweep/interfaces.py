"""The ways other than a Python session in which Plait can run a case."""

import ctypes
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from harness.outcome import Outputs
from harness.timing import Call
from inference.exported import Library, export

GRADIENT, STANDALONE = "gradient", "standalone"
INTERFACES = ("c++", "lazy", "jit", STANDALONE, GRADIENT)
ERROR_BYTES = 1024
# A standalone library takes no model in which data decide an extent, so this refusal is no fault.
UNKNOWN_MEMORY = "memory cannot be known before it runs"

Opened = tuple[Call, Outputs]  # The outputs are those of a first call.


def open_in_cpp(interface: str, build: Path, model: Path, threads: int) -> Opened:
    library = ctypes.CDLL(str(build / "bench" / "libinterfaces.so"))
    library.open_interface.restype = ctypes.c_void_p
    error = ctypes.create_string_buffer(ERROR_BYTES)
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.npz")
        inputs = (interface.encode(), bytes(model), bytes(model.with_suffix(".npz")), threads)
        opened = library.open_interface(
            *inputs, bytes(results), error, ctypes.c_size_t(ERROR_BYTES)
        )
        if not opened:
            raise RuntimeError(error.value.decode(errors="replace"))
        with np.load(results) as archive:
            return partial(library.run_interface, ctypes.c_void_p(opened)), list(archive.values())


def open_standalone(build: Path, model: Path, threads: int, like: Outputs) -> Opened:
    with tempfile.TemporaryDirectory() as folder, np.load(model.with_suffix(".npz")) as feed:
        try:
            exported = export(build / "bin" / "plait", model.resolve(), Path(folder))
        except subprocess.CalledProcessError as error:
            raise RuntimeError(error.stderr) from error
        outputs = [np.empty_like(output) for output in like]
        call = Library(exported, threads, dict(feed)).bind(outputs)
    call()
    return call, outputs


def open_interface(interface: str, build: Path, model: Path, threads: int, like: Outputs) -> Opened:
    """`model` has its inputs beside it, and `like` has the outputs of a session."""
    if interface == STANDALONE:
        return open_standalone(build, model, threads, like)
    return open_in_cpp(interface, build, model, threads)
