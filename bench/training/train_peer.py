"""What the peers' training workers share: where they start, and what they answer."""

import argparse
import itertools
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from harness.timing import serve

CHECKED_STEPS = 10

Weights = dict[str, NDArray[Any]]
Batch = TypeVar("Batch")


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("network", choices=("mlp", "cnn", "gpt"))
    parser.add_argument("threads", type=int)
    parser.add_argument("folder", type=Path, help="that `train_step.cpp` has written")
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


def serve_steps(train: Callable[[Batch], float], batches: Sequence[Batch]) -> None:
    """`train` takes one step, and gives the loss before it."""
    losses = map(train, itertools.cycle(batches))
    start = time.perf_counter()
    first = next(losses)
    seconds = time.perf_counter() - start
    checked = [first, *itertools.islice(losses, CHECKED_STEPS - 1)]
    serve({"seconds": seconds, "losses": checked}, lambda: losses.__next__)
