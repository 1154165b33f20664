"""Runs `plait train` in a folder, and ONNX Runtime on what it writes."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from check_training import PLAIT
from harness.agreement import relative_error
from harness.runtimes import open_reference
from models.inputs import Feed
from training.checks.reference import Log


def plait(*arguments: object) -> None:
    command = [str(PLAIT), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise ValueError(f"failed: {' '.join(command)}\n{result.stderr}")


def save(path: Path, arrays: Feed, without: Sequence[str] = ()) -> Path:
    kept = {name: array for name, array in arrays.items() if name not in without}
    np.savez(path, allow_pickle=False, **kept)
    return path


def train(model: Path, tuned: Path, *flags: object) -> Log:
    log = tuned.with_name("log")
    plait("train", model, "--no-shuffle", "--log", log, "-o", tuned, *flags)
    lines = map(json.loads, log.read_text().splitlines())
    return {
        (line["step"], name): value
        for line in lines
        for name, value in line.items()
        if name not in ("step", "ms")
    }


def run_tuned(tuned: Path, examples: Feed) -> tuple[NDArray[Any], float]:
    """ONNX Runtime's first output, and Plait's error against all of them."""
    feed = {name: array for name, array in examples.items() if name != "labels"}
    inputs, outputs = tuned.with_name("inputs.npz"), tuned.with_name("outputs.npz")
    plait("run", tuned, "-i", save(inputs, feed), "-o", outputs)
    expected = open_reference(tuned, 1)(feed)
    with np.load(outputs) as ours:
        return expected[0], relative_error(list(ours.values()), expected)
