"""What the training workers share: where they start, and what they answer."""

import argparse
import itertools
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from harness.timing import peak_megabytes, serve
from training.workloads import TITLES

CHECKED_STEPS = 10  # As in `train_step.cpp`.
ADAPTERS = "adapters.safetensors"  # Plait's first ones, from which the peers start.

Weights = dict[str, NDArray[Any]]
Batch = TypeVar("Batch")


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("network", choices=TITLES)
    parser.add_argument("threads", type=int)
    parser.add_argument("folder", type=Path, help="has the data, and Plait's first weights")
    parser.add_argument("--steps", type=int, default=CHECKED_STEPS, help="before the first turn")
    return parser


def first_weights(folder: Path) -> Weights:
    """In Plait's layouts. Attention's three projections are joined, as the peers do best so."""
    weights = dict(np.load(folder / "weights.npz"))
    for name in [name for name in weights if ".query." in name]:
        parts = [weights.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        weights[name.replace("query", "projections")] = np.concatenate(parts, axis=-1)
    return {name.replace(".attend.", "."): weight for name, weight in weights.items()}


def load_batches(folder: Path) -> list[tuple[NDArray[Any], NDArray[Any]]]:
    """Inputs and labels. Images have their channels last."""
    arrays = dict(np.load(folder / "batches.npz"))
    return [(arrays[f"{n}.0"], arrays[f"{n}.1"]) for n in range(len(arrays) // 2)]


def first_adapters(folder: Path) -> Weights:
    """In PEFT's layouts, under names such as "layers.0.mlp.up_proj.lora_A"."""
    from safetensors.numpy import load_file

    stored = load_file(folder / ADAPTERS)
    return {re.findall(r"layers\..*lora_[AB]", name)[0]: array for name, array in stored.items()}


def serve_steps(step: Callable[[], float], checked: int, start: float | None = None) -> None:
    """`step` gives the loss before it. The first one's time counts from `start`, if given."""
    start = start or time.perf_counter()
    losses = [step()]
    seconds = time.perf_counter() - start
    losses += [step() for _ in range(checked - 1)]
    serve({"seconds": seconds, "losses": losses, "megabytes": peak_megabytes()}, lambda: step)


def serve_batches(train: Callable[[Batch], float], batches: Sequence[Batch], checked: int) -> None:
    serve_steps(map(train, itertools.cycle(batches)).__next__, checked)
