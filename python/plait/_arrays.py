"""How NumPy's arrays and dtypes correspond to Plait's."""

from typing import Any, NamedTuple, Protocol, cast

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from plait._native import DType, Error, bf16_bits


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


InputLike = ArrayLike | SupportsDLPack


class Spelling(NamedTuple):
    numpy: np.dtype[Any]
    onnx: str


SPELLINGS = {
    DType.bool: Spelling(np.dtype(np.bool_), "bool"),
    DType.i8: Spelling(np.dtype(np.int8), "int8"),
    DType.i16: Spelling(np.dtype(np.int16), "int16"),
    DType.i32: Spelling(np.dtype(np.int32), "int32"),
    DType.i64: Spelling(np.dtype(np.int64), "int64"),
    DType.u8: Spelling(np.dtype(np.uint8), "uint8"),
    DType.u16: Spelling(np.dtype(np.uint16), "uint16"),
    DType.u32: Spelling(np.dtype(np.uint32), "uint32"),
    DType.u64: Spelling(np.dtype(np.uint64), "uint64"),
    DType.f16: Spelling(np.dtype(np.float16), "float16"),
    DType.bf16: Spelling(np.dtype(ml_dtypes.bfloat16), "bfloat16"),
    DType.f32: Spelling(np.dtype(np.float32), "float"),
    DType.f64: Spelling(np.dtype(np.float64), "double"),
}

_FROM_NUMPY = {spelling.numpy: dtype for dtype, spelling in SPELLINGS.items()}


def as_input(
    name: str, value: InputLike, expected: DType | None
) -> tuple[str, DType, NDArray[Any]]:
    """Copies an array only if it is not contiguous, or not in this machine's byte order.

    Python's lists and numbers have no dtype of their own, and take the expected one.
    """
    try:
        if expected is not None and type(value) in (list, tuple, bool, int, float):
            array = _from_python(cast(ArrayLike, value), SPELLINGS[expected].numpy)
        elif isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
            array = np.asarray(value, order="C")
        else:
            array = np.asarray(_from_dlpack(value), order="C")
    except (TypeError, ValueError, OverflowError, BufferError, RuntimeError) as error:
        raise Error(f'input "{name}": {error}') from error

    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    dtype = _FROM_NUMPY.get(array.dtype)
    if dtype is None:
        wanted = "numbers" if expected is None else expected.name
        raise Error(f'input "{name}": expected {wanted}, got NumPy\'s dtype {array.dtype}')
    return name, dtype, array


def _from_dlpack(tensor: Any) -> NDArray[Any]:
    try:
        return np.from_dlpack(tensor)
    except (BufferError, RuntimeError, SystemError):
        bits = bf16_bits(tensor)
        if bits is None:
            raise
        return as_output(bits, DType.bf16)


def _from_python(value: ArrayLike, dtype: np.dtype[Any]) -> NDArray[Any]:
    array = np.asarray(value, dtype, order="C")
    if dtype.kind in "biu" and not np.array_equal(array, value):
        raise ValueError(f"the values are not all exact as {dtype}")
    return array


def as_output(array: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """The native module gives a bf16 array as its bits."""
    return array.view(SPELLINGS[dtype].numpy) if dtype is DType.bf16 else array
