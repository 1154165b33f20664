"""The names that the signatures of `plait._tensors` use. python/tensors/convert.hpp parses them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from types import EllipsisType
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from plait._arrays import SupportsDLPack
from plait._native import DType
from plait._ports import NodeArg
from plait._tensors import Size, Tensor
from plait._train_state import TrainState

__all__ = [
    "Any",
    "AxesLike",
    "AxisLike",
    "Callable",
    "DType",
    "DTypeLike",
    "DimLike",
    "IndexLike",
    "Iterator",
    "Mapping",
    "NDArray",
    "NodeArg",
    "Operand",
    "Sequence",
    "ShapeLike",
    "SupportsDLPack",
    "T",
    "TensorLike",
    "TrainState",
    "U",
    "V",
]

T = TypeVar("T")
U = TypeVar("U")
V = TypeVar("V")

AxisLike: TypeAlias = str | int
AxesLike: TypeAlias = AxisLike | Sequence[AxisLike]
DimLike: TypeAlias = int | Size | tuple[str, int | Size] | Mapping[str, int | Size]
ShapeLike: TypeAlias = int | Size | Sequence[int | Size] | Mapping[str, int | Size]
DTypeLike: TypeAlias = DType | np.dtype[Any] | type[np.generic] | str
Operand: TypeAlias = (
    Tensor | Size | bool | int | float | NDArray[Any] | np.generic | list[Any] | tuple[Any, ...]
)
TensorLike: TypeAlias = Tensor | Size | ArrayLike | SupportsDLPack
Subscript: TypeAlias = int | Size | slice | Tensor | NDArray[Any] | list[Any] | EllipsisType | None
IndexLike: TypeAlias = Subscript | tuple[Subscript, ...] | Mapping[str, Subscript]
