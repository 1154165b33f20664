"""What it means for two runtimes to give the same answer."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 1e-4
# Quantized models round at each layer, so two right runtimes drift apart. Each is held against the
# model in f32, and Plait may be this many times as far from it as the reference is.
QUANTIZED_MARGIN = 1.5
# For the option `fast`, as a share of the Euclidean norm.
FAST_TOLERANCE = 2e-3

Norm = Callable[[NDArray[np.float64]], float]


def largest(values: NDArray[np.float64]) -> float:
    return float(np.abs(values).max(initial=0))


def euclidean(values: NDArray[np.float64]) -> float:
    return math.sqrt(np.square(values).sum())


def same_bits(first: Sequence[NDArray[Any]], second: Sequence[NDArray[Any]]) -> bool:
    ours, theirs = ([(y.dtype, y.shape, y.tobytes()) for y in ys] for ys in (first, second))
    return ours == theirs


def relative_error(
    actual: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]], norm: Norm = largest
) -> float:
    """The norm of the difference as a share of that of the expected values, in the worst output.

    Infinite when the outputs differ in number, shape or dtype, or hold a value that is not finite.
    """
    if len(actual) != len(expected):
        return math.inf
    return max(_output_error(*pair, norm) for pair in zip(actual, expected, strict=True))


def _output_error(actual: NDArray[Any], expected: NDArray[Any], norm: Norm) -> float:
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return math.inf
    exact = expected.astype(np.float64)
    difference = norm(actual.astype(np.float64) - exact)
    return difference / (norm(exact) or 1.0) if math.isfinite(difference) else math.inf
