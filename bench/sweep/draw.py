"""Draws shapes like those of real models, and values for them."""

import math
import random
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sweep.graphs import Free, Input, Shape

# For each size, the elements of an op's main operand, and the multiply-adds of an op that is bound
# by arithmetic. In f32 the three sizes are about those of the caches L1, L2 and L3.
SIZES = {"small": (2e4, 3e6), "usual": (3e5, 6e7), "large": (3e6, 8e8)}
DTYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "f64": np.float64,
    "i32": np.int32,
    "i64": np.int64,
    "u8": np.uint8,
}

FEW_CHANNELS = (1, 2, 3, 4, 8)
CHANNELS = (16, 24, 32, 40, 48, 64, 96, 128, 160, 192, 256, 384, 512)
WIDTHS = (64, 96, 128, 192, 256, 320, 384, 512, 768, 1024, 1280, 2048)
# The side of the smallest feature map, for each number of spatial axes.
LEAST_SIDE = {1: 32, 2: 7, 3: 6}

Option = TypeVar("Option")


class Draw:
    def __init__(self, seed: str, size: str, dtype: str) -> None:
        self.random = random.Random(seed)
        self.values = np.random.default_rng(self.random.getrandbits(64))
        self.dtype = np.dtype(DTYPES[dtype])
        self.size = size
        scale = 2 ** self.random.uniform(-0.7, 0.7)
        self.elements, self.multiply_adds = (scale * amount for amount in SIZES[size])

    def pick(self, *options: Option) -> Option:
        return self.random.choice(options)

    def by_size(self, small: Option, usual: Option, large: Option) -> Option:
        return dict(zip(SIZES, (small, usual, large), strict=True))[self.size]

    def at_most(self, limit: float, options: Shape) -> int:
        return self.pick(*([it for it in options if it <= limit] or [min(options)]))

    def extent(self, about: float, least: int = 1) -> Free:
        """One in three is odd, and the others are round."""
        if self.random.random() < 1 / 3:
            return Free(max(int(about) | 1, least))
        step = 8 if about >= 32 else 2 if about >= 4 else 1
        return Free(max(round(about / step) * step, least))

    def batch(self) -> Free:
        return Free(self.by_size(1, self.pick(1, 1, 1, 2), self.pick(1, 1, 2, 4)))

    def rank(self) -> int:
        """A number of spatial axes."""
        return self.pick(1, 2, 2, 2, 3)

    def grid(self, rank: int, positions: float, channels: int) -> Shape:
        """Images with channels first, which have about so many positions in all."""
        batch = self.batch() if positions >= 4 * LEAST_SIDE[rank] ** rank else Free(1)
        wide = self.pick(1, 1, 4 / 3, 16 / 9)
        proportions = {1: (1,), 2: (1, wide), 3: (self.pick(0.5, 1), 1, 1)}[rank]
        side = (positions / batch / math.prod(proportions)) ** (1 / rank)
        sides = (self.extent(side * share, LEAST_SIDE[rank]) for share in proportions)
        return (batch, channels, *sides)

    def image(self, rank: int = 2, channels: Shape = (), share: float = 1) -> Shape:
        """With that `share` of the size's elements."""
        elements = share * self.elements
        options = channels or self.pick(FEW_CHANNELS, CHANNELS, CHANNELS, CHANNELS)
        count = self.at_most(elements / LEAST_SIDE[rank] ** rank, options)
        return self.grid(rank, elements / count, count)

    def matrix(self, widths: Shape = WIDTHS, share: float = 1) -> Shape:
        width = self.at_most(share * self.elements, widths)
        return (self.extent(share * self.elements / width), width)

    def tokens(self, widths: Shape = WIDTHS, share: float = 1) -> Shape:
        """A batch, a length and a width."""
        batch = self.batch()
        return (batch, *self.matrix(widths, share / batch))

    def activations(self) -> Shape:
        return self.pick(self.tokens(), self.image(self.rank()))

    def noise(self, shape: Shape, dtype: DTypeLike | None = None) -> NDArray[Any]:
        """Standard normal floats, or integers of about a byte's range."""
        kind = np.dtype(dtype or self.dtype)
        if kind.kind == "f":
            return self.values.standard_normal(shape, np.float32).astype(kind, copy=False)
        low, high = {"u": (0, 256), "i": (-64, 64), "b": (0, 2)}[kind.kind]
        return self.values.integers(low, high, shape, kind)

    def input(self, shape: Shape, dtype: DTypeLike | None = None) -> Input:
        return Input(self.noise(shape, dtype), shape)

    def uniform(self, shape: Shape, low: float, high: float) -> Input:
        """Exact in f32, as all noise is, so that a peer that computes f64 in f32 can judge."""
        values = low + (high - low) * self.values.random(shape)
        return Input(self.constant(values.astype(np.float32)), shape)

    def indices(self, shape: Shape, limit: int) -> Input:
        return Input(self.values.integers(0, limit, shape), shape)

    def weights(self, *shape: int, fan_in: float = 1) -> NDArray[Any]:
        """Scaled so that a sum of `fan_in` products with them keeps its inputs' size."""
        noise = self.noise(shape)
        return self.constant(noise / math.sqrt(fan_in)) if self.dtype.kind == "f" else noise

    def constant(self, values: ArrayLike) -> NDArray[Any]:
        return np.asarray(values, self.dtype)
