"""What it means for two runtimes to give the same answer."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 1e-4
# Quantized models round at each layer, so two right runtimes drift apart. Each is held against the
# model in f32, and Plait may be this many times as far from it as the reference is.
QUANTIZED_MARGIN = 1.5


def same_bits(first: Sequence[NDArray[Any]], second: Sequence[NDArray[Any]]) -> bool:
    ours, theirs = ([(y.dtype, y.shape, y.tobytes()) for y in ys] for ys in (first, second))
    return ours == theirs


def relative_error(actual: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]]) -> float:
    """The worst difference in any output, as a share of that output's largest expected value.

    Infinite when the outputs differ in number, shape or dtype, or hold a value that is not finite.
    """
    if len(actual) != len(expected):
        return math.inf
    return max(map(_output_error, actual, expected))


def _output_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return math.inf
    difference = float(np.abs(actual.astype(np.float64) - expected).max(initial=0))
    if not math.isfinite(difference):
        return math.inf
    return difference / (float(np.abs(expected).max(initial=0)) or 1.0)
