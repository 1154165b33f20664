"""Runs a model through the library that `plait compile` writes, linked into a shared object."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import onnx

from models.inputs import Feed, Runner

# The pool is in the header, where only C can reach it.
POOL = '#include "model.h"\nplait_pool* new_pool(int n) { return plait_pool_create(n); }\n'


def export(plait: Path, model: Path, folder: Path, *flags: str) -> Path:
    """Gives a link to the model, beside which the shared object lies."""
    subprocess.run([plait, "compile", model, "-o", folder, *flags], check=True)
    (folder / "pool.c").write_text(POOL)
    whole = ["-Wl,--whole-archive", "libmodel.a", "-Wl,--no-whole-archive"]
    link = ["cc", "-O2", "-shared", "-fPIC", "pool.c", *whole, "-lm", "-o", "model.so"]
    subprocess.run(link, cwd=folder, check=True)
    (folder / "model.onnx").symlink_to(model)
    return folder / "model.onnx"


def open_exported(path: Path, threads: int, feed: Feed) -> Runner:
    """For feeds with the shapes of this one, and outputs of f32, which each call overwrites."""
    library = ctypes.CDLL(str(path.with_suffix(".so")))
    library.new_pool.restype = ctypes.c_void_p
    pool = ctypes.c_void_p(library.new_pool(threads) if threads > 1 else None)
    graph = onnx.load(path).graph
    names = [value.name for value in graph.input]
    extents = {
        axis.dim_param: extent
        for value in graph.input
        for axis, extent in zip(
            value.type.tensor_type.shape.dim, feed[value.name].shape, strict=True
        )
        if axis.dim_param
    }
    dims = np.array([*extents.values()], np.int64).ctypes
    ranks = [len(value.type.tensor_type.shape.dim) for value in graph.output]
    outputs = [
        np.empty([library.model_output_extent(dims, i, axis) for axis in range(rank)], np.float32)
        for i, rank in enumerate(ranks)
    ]
    room = np.empty(library.model_workspace_bytes(dims) + 64, np.uint8)
    written = [array.ctypes for array in (*outputs, room[-room.ctypes.data % 64 :])]

    def run(given: Feed) -> list[np.ndarray]:
        if code := library.model_run(dims, *(given[name].ctypes for name in names), *written, pool):
            raise RuntimeError(f"the exported model has failed with code {code}")
        return outputs

    return run
