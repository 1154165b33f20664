"""Runs a model through the library that `plait compile` writes, linked into a shared object."""

import ctypes
import re
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from harness.outcome import Outputs
from models.inputs import Feed, Runner


def export(plait: Path, model: Path, folder: Path, *flags: str) -> Path:
    """Gives a link to the model, beside which the shared object lies."""
    command: list[str | Path] = [plait, "compile", model, "-o", folder, *flags]
    subprocess.run(command, check=True, stderr=subprocess.PIPE, text=True)
    whole = ["-Wl,--whole-archive", "libmodel.a", "-Wl,--no-whole-archive"]
    link = ["cc", "-shared", *whole, "-lm", "-o", "model.so"]
    subprocess.run(link, cwd=folder, check=True)
    (folder / "model.onnx").symlink_to(model)
    return folder / "model.onnx"


def symbols(graph: onnx.GraphProto, feed: Feed) -> dict[str, int]:
    """The extent that the feed gives to each named axis of the graph's inputs."""
    return {
        axis.dim_param: extent
        for value in graph.input
        for axis, extent in zip(
            value.type.tensor_type.shape.dim, feed[value.name].shape, strict=True
        )
        if axis.dim_param
    }


class Library:
    """An exported model, with the inputs that each of its calls takes."""

    def __init__(self, path: Path, threads: int, feed: Feed) -> None:
        self.functions = ctypes.CDLL(str(path.with_suffix(".so")))
        create_pool = self.functions.plait_pool_create
        create_pool.restype = ctypes.c_void_p
        self.pool = ctypes.c_void_p(create_pool(threads) if threads > 1 else None)
        self.graph = onnx.load(path).graph
        self.dims = np.array([*symbols(self.graph, feed).values()], np.int64)
        self.inputs = [feed[value.name] for value in self.graph.input]
        if re.search(r"\* random_key[,)]", path.with_suffix(".h").read_text()):
            self.inputs.append(np.zeros(1, np.uint64))

    def output_shapes(self) -> list[list[int]]:
        extent = partial(self.functions.model_output_extent, self.dims.ctypes)
        ranks = [len(value.type.tensor_type.shape.dim) for value in self.graph.output]
        return [[extent(i, axis) for axis in range(rank)] for i, rank in enumerate(ranks)]

    def bind(self, outputs: Outputs) -> Callable[[], Outputs]:
        """Each call overwrites `outputs`."""
        room = np.empty(self.functions.model_workspace_bytes(self.dims.ctypes) + 64, np.uint8)
        arrays = (self.dims, *self.inputs, *outputs, room[-room.ctypes.data % 64 :])
        pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in arrays]

        def run() -> Outputs:
            if code := self.functions.model_run(*pointers, self.pool):
                raise RuntimeError(f"the exported model has failed with code {code}")
            return outputs

        return run


def open_exported(path: Path, threads: int, feed: Feed) -> Runner:
    """For this feed alone, and outputs of f32."""
    library = Library(path, threads, feed)
    run = library.bind([np.empty(shape, np.float32) for shape in library.output_shapes()])
    return lambda _: run()
