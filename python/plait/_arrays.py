"""How NumPy's arrays and dtypes correspond to Plait's."""

import functools
import importlib
import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from plait._native import DType, Error, bf16_bits


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


class Value(Protocol):
    """An `OrtValue`, be it Plait's or ONNX Runtime's."""

    def data_ptr(self) -> int: ...
    def data_type(self) -> str: ...
    def device_name(self) -> str: ...
    def numpy(self) -> NDArray[Any]: ...
    def shape(self) -> Sequence[int]: ...


InputLike = ArrayLike | SupportsDLPack | Value
ElementType = DTypeLike | int
"""One of NumPy's dtypes, or ONNX's number for it."""


@functools.cache
def _numpy_dtype(name: str) -> np.dtype[Any]:
    """ml_dtypes takes longer to import than all the rest, so it waits until bf16 is needed."""
    return np.dtype(importlib.import_module("ml_dtypes").bfloat16 if name == "bfloat16" else name)


class Spelling(NamedTuple):
    name: str
    tensor_type: str
    number: int
    """In `TensorProto.DataType`."""

    @property
    def numpy(self) -> np.dtype[Any]:
        return _numpy_dtype(self.name)


SPELLINGS = {
    DType.bool: Spelling("bool", "tensor(bool)", 9),
    DType.i8: Spelling("int8", "tensor(int8)", 3),
    DType.i16: Spelling("int16", "tensor(int16)", 5),
    DType.i32: Spelling("int32", "tensor(int32)", 6),
    DType.i64: Spelling("int64", "tensor(int64)", 7),
    DType.u8: Spelling("uint8", "tensor(uint8)", 2),
    DType.u16: Spelling("uint16", "tensor(uint16)", 4),
    DType.u32: Spelling("uint32", "tensor(uint32)", 12),
    DType.u64: Spelling("uint64", "tensor(uint64)", 13),
    DType.f16: Spelling("float16", "tensor(float16)", 10),
    DType.bf16: Spelling("bfloat16", "tensor(bfloat16)", 16),
    DType.f32: Spelling("float32", "tensor(float)", 1),
    DType.f64: Spelling("float64", "tensor(double)", 11),
}

_FROM_NUMPY = {
    spelling.numpy: dtype for dtype, spelling in SPELLINGS.items() if dtype is not DType.bf16
}
_FROM_NUMBER = {spelling.number: dtype for dtype, spelling in SPELLINGS.items()}
_FROM_TENSOR_TYPE = {spelling.tensor_type: dtype for dtype, spelling in SPELLINGS.items()}


def _from_numpy(dtype: np.dtype[Any]) -> DType | None:
    found = _FROM_NUMPY.get(dtype)
    return DType.bf16 if found is None and dtype.name == "bfloat16" else found


def find_dtype(element_type: ElementType) -> DType:
    """Also takes a tensor's type, such as "tensor(float)"."""
    try:
        if isinstance(element_type, int):
            return _FROM_NUMBER[element_type]
        if isinstance(element_type, str) and element_type in _FROM_TENSOR_TYPE:
            return _FROM_TENSOR_TYPE[element_type]
        found = _from_numpy(
            _numpy_dtype(element_type) if isinstance(element_type, str) else np.dtype(element_type)
        )
    except (KeyError, TypeError):
        found = None
    if found is None:
        raise Error(f"expected a type of numbers, got {element_type!r}")
    return found


def require_host(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise Error(
            f'expected memory on the device "cpu", got "{device_type}": on every provider, '
            "Plait takes and gives arrays in the host's memory"
        )


def view_at(
    address: int, element_type: ElementType, shape: Sequence[int], owner: object = None
) -> NDArray[Any]:
    """An array of the memory at `address`, which keeps `owner` alive."""
    dtype = SPELLINGS[find_dtype(element_type)].numpy
    if any(extent < 0 for extent in shape):
        raise Error(f"expected extents of 0 or more, got {list(shape)}")
    size = math.prod(map(int, shape)) * dtype.itemsize
    if size == 0:
        return np.empty(shape, dtype)
    if not address:
        raise Error(f"expected the address of {dtype}{list(shape)}, got a null pointer")
    interface = {"version": 3, "data": (int(address), False), "typestr": "|u1", "shape": (size,)}
    memory = SimpleNamespace(__array_interface__=interface, owner=owner)
    return np.asarray(memory).view(dtype).reshape(shape)


def view_of(value: Value) -> NDArray[Any]:
    """Shares the value's memory, unless that is a GPU's."""
    # ONNX Runtime's `numpy` has no bf16, and in older releases it copies.
    if type(value).__module__.startswith("onnxruntime") and value.device_name().lower() == "cpu":
        return view_at(value.data_ptr(), value.data_type(), value.shape(), value)
    return value.numpy()


def as_input(
    name: str, value: InputLike, expected: DType | None
) -> tuple[str, DType, NDArray[Any]]:
    """Copies an array only if it is not contiguous, or not in this machine's byte order.

    Python's lists and numbers have no dtype of their own, and take the expected one.
    """
    try:
        if expected is not None and type(value) in (list, tuple, bool, int, float):
            array = _from_python(cast(ArrayLike, value), SPELLINGS[expected].numpy)
        elif isinstance(value, np.ndarray):
            array = np.asarray(value, order="C")
        else:
            array = np.asarray(_from_foreign(value), order="C")
    except (TypeError, ValueError, OverflowError, BufferError, RuntimeError) as error:
        raise Error(f'input "{name}": {error}') from error

    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    dtype = _from_numpy(array.dtype)
    if dtype is None:
        wanted = "numbers" if expected is None else expected.name
        raise Error(f'input "{name}": expected {wanted}, got NumPy\'s dtype {array.dtype}')
    return name, dtype, array


def as_elements(
    value: Any, dtype: DType | None, may_copy: bool, by_dlpack: bool
) -> tuple[DType, NDArray[Any]]:
    """A contiguous array for a tensor. Python's floats give f32, and its integers i64."""
    first = value
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if type(first) in (list, tuple, bool, int, float):
        if not may_copy:
            raise ValueError(f"copy=False, but a {type(value).__name__} has no memory to share")
        return _python_elements(value, dtype)

    is_native = isinstance(value, np.ndarray) and not by_dlpack
    array = np.asarray(value if is_native else _from_foreign(value))
    own = _from_numpy(array.dtype.newbyteorder("=") if array.dtype.kind in "iuf" else array.dtype)
    if own is None:
        raise TypeError(f"expected real numbers or bools, got NumPy's dtype {array.dtype}")
    dtype = own if dtype is None else dtype
    wanted = SPELLINGS[dtype].numpy
    can_share = (
        array.dtype == wanted and array.flags.c_contiguous and not isinstance(value, list | tuple)
    )
    if not may_copy and not can_share:
        raise (BufferError if by_dlpack else ValueError)(
            f"copy=False, but only a contiguous array of {wanted} can share its memory"
        )
    return dtype, np.asarray(array, wanted, order="C")


def _python_elements(value: Any, dtype: DType | None) -> tuple[DType, NDArray[Any]]:
    found = np.asarray(value).dtype
    if found.kind not in "biufO":
        raise TypeError(f"expected real numbers or bools, got NumPy's dtype {found}")
    if dtype is None:
        dtype = {"b": DType.bool, "f": DType.f32}.get(found.kind, DType.i64)
    return dtype, _from_python(value, SPELLINGS[dtype].numpy)


def _from_foreign(tensor: Any) -> Any:
    if hasattr(tensor, "device_name") and hasattr(tensor, "data_ptr"):
        return view_of(tensor)
    if not hasattr(tensor, "__dlpack__"):
        return tensor
    try:
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError, SystemError):
        bits = bf16_bits(tensor)
        if bits is None:
            raise
        return as_output(bits, DType.bf16)


def _from_python(value: ArrayLike, dtype: np.dtype[Any]) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        array = np.asarray(value, dtype, order="C")
    if dtype.kind in "biu":
        if not np.array_equal(array, value):
            raise ValueError(f"the values are not all exact as {dtype}")
    elif not np.isfinite(array).all():
        # NumPy makes a NaN of None, and an infinity of a number that is too large.
        for given in np.asarray(value, object)[~np.isfinite(array)]:
            if given is None or math.isfinite(given):
                raise ValueError(f"{dtype} cannot hold {given}")
    return array


def as_output(array: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """The native module gives a bf16 array as its bits."""
    return array.view(SPELLINGS[dtype].numpy) if dtype is DType.bf16 else array
