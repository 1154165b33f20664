"""Lets einops's own functions take tensors. `einops.array_api` needs none of this.

einops looks for a library among the subclasses of its backend class, so defining one is enough.
"""

from collections.abc import Sequence

import numpy as np
from einops._backends import AbstractBackend
from numpy.typing import ArrayLike, NDArray

from plait import _tensors as ops
from plait._standard import isdtype
from plait._tensors import Tensor


class PlaitBackend(AbstractBackend):
    framework_name = "plait"

    def is_appropriate_type(self, tensor: object) -> bool:
        return isinstance(tensor, Tensor)

    def is_float_type(self, x: Tensor) -> bool:
        return isdtype(x.dtype, "real floating")

    def from_numpy(self, x: ArrayLike) -> Tensor:
        return ops.asarray(x)

    def to_numpy(self, x: Tensor) -> NDArray[np.generic]:
        return np.asarray(x)

    def arange(self, start: int, stop: int) -> Tensor:
        return ops.arange(start, stop)

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return ops.reshape(x, shape)

    def transpose(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        return ops.permute(x, axes)

    def reduce(self, x: Tensor, operation: str, axes: Sequence[int]) -> Tensor:
        reduced: Tensor = getattr(ops, operation)(x, axes)
        return reduced

    def stack_on_zeroth_dimension(self, tensors: list[Tensor]) -> Tensor:
        return ops.stack(tensors)

    def add_axis(self, x: Tensor, new_position: int) -> Tensor:
        return ops.expand_dims(x, new_position)

    def tile(self, x: Tensor, repeats: Sequence[int]) -> Tensor:
        return ops.tile(x, repeats)

    def concat(self, tensors: Sequence[Tensor], axis: int) -> Tensor:
        return ops.concat(tensors, axis)

    def einsum(self, pattern: str, *x: Tensor) -> Tensor:
        return ops.einsum(pattern, *x)
