"""The parts of the array API standard that compute nothing: constants, and facts about dtypes."""

import importlib
from dataclasses import dataclass
from math import e, inf, nan, pi
from typing import Any, TypeAlias

import numpy as np

from plait import _dtypes
from plait._native import DType
from plait._tensors import Tensor, result_type, zeros

__all__ = [
    "__array_api_version__",
    "__array_namespace_info__",
    "e",
    "finfo",
    "iinfo",
    "inf",
    "isdtype",
    "nan",
    "newaxis",
    "pi",
]

__array_api_version__ = "2024.12"
newaxis = None

Kinds: TypeAlias = DType | str | tuple[DType | str, ...]

SIGNED = (DType.i8, DType.i16, DType.i32, DType.i64)
UNSIGNED = (DType.u8, DType.u16, DType.u32, DType.u64)
FLOATS = (DType.f16, DType.bf16, DType.f32, DType.f64)
KINDS = {
    "bool": (DType.bool,),
    "signed integer": SIGNED,
    "unsigned integer": UNSIGNED,
    "integral": SIGNED + UNSIGNED,
    "real floating": FLOATS,
    "complex floating": (),
    "numeric": SIGNED + UNSIGNED + FLOATS,
}
NAMES: dict[DType, str] = {
    getattr(_dtypes, name): name for name in _dtypes.__all__ if name != "DType"
}


@dataclass(frozen=True)
class FloatInfo:
    """The width, the precision and the range of a float dtype."""

    bits: int
    """The width in bits."""
    eps: float
    """The gap between 1 and the next float."""
    max: float
    """The greatest finite number."""
    min: float
    """The most negative finite number."""
    smallest_normal: float
    """The least positive number that has full precision."""
    dtype: DType
    """The dtype that is described."""


@dataclass(frozen=True)
class IntegerInfo:
    """The width and the range of an integer dtype."""

    bits: int
    """The width in bits."""
    max: int
    """The greatest number."""
    min: int
    """The least number."""
    dtype: DType
    """The dtype that is described."""


def isdtype(dtype: DType, kind: Kinds) -> bool:
    """Whether `dtype` is a given dtype, is of a kind such as "integral", or fits any of a tuple."""
    if not isinstance(dtype, DType):
        raise TypeError(f"isdtype: expected one of Plait's dtypes, got {dtype!r}")
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if isinstance(kind, DType):
        return dtype == kind
    if kind not in KINDS:
        raise ValueError(f"isdtype: expected a dtype or one of {list(KINDS)}, got {kind!r}")
    return dtype in KINDS[kind]


def dtype_of_kind(function: str, given: DType | Tensor, kind: str) -> DType:
    dtype = result_type(given)
    if not isdtype(dtype, kind):
        raise ValueError(f"{function}: expected a dtype that is {kind}, got {dtype}")
    return dtype


def finfo(type: DType | Tensor, /) -> FloatInfo:
    """The limits of a float dtype, or of a tensor's."""
    dtype = dtype_of_kind("finfo", type, "real floating")
    library: Any = importlib.import_module("ml_dtypes") if dtype == DType.bf16 else np
    info = library.finfo(NAMES[dtype])
    limits = (info.eps, info.max, info.min, info.smallest_normal)
    eps, highest, lowest, smallest = map(float, limits)
    return FloatInfo(info.bits, eps, highest, lowest, smallest, dtype)


def iinfo(type: DType | Tensor, /) -> IntegerInfo:
    """The limits of an integer dtype, or of a tensor's."""
    dtype = dtype_of_kind("iinfo", type, "integral")
    info = np.iinfo(NAMES[dtype])
    return IntegerInfo(info.bits, info.max, info.min, dtype)


class NamespaceInfo:
    """What Plait supports of the array API standard."""

    def capabilities(self) -> dict[str, bool | int]:
        """The optional features, and the most axes that a tensor may have."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> str:
        """Where tensors are read. `set_tensor_options` says where they are computed."""
        return "cpu"

    def devices(self) -> list[str]:
        """The default device alone."""
        return [self.default_device()]

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        """What Python's numbers become, and what positions are."""
        real = zeros((), device=device).dtype
        return {"real floating": real, "integral": result_type(0), "indexing": DType.i64}

    def dtypes(self, *, device: str | None = None, kind: Kinds | None = None) -> dict[str, DType]:
        """The standard's dtypes of some kinds, by name. It has neither float16 nor bfloat16."""
        self.default_dtypes(device=device)  # It refuses an unknown device.
        return {
            name: dtype
            for dtype, name in NAMES.items()
            if dtype not in (DType.f16, DType.bf16) and (kind is None or isdtype(dtype, kind))
        }


def __array_namespace_info__() -> NamespaceInfo:  # noqa: N807
    """What Plait supports of the array API standard."""
    return NamespaceInfo()
