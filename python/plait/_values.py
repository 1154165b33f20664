"""ONNX Runtime's holder of a tensor."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from plait._arrays import SPELLINGS, ElementType, InputLike, as_input, find_dtype, require_host
from plait._native import Error


class OrtValue:
    """ONNX Runtime's holder of an array. Its memory is always on the "cpu"."""

    def __init__(self, tensor: InputLike) -> None:
        _, dtype, self._array = as_input("OrtValue", tensor, None)
        self._spelling = SPELLINGS[dtype]

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        """Wraps a NumPy array, and shares its memory if that is contiguous."""
        require_host(device_type)
        return cls(numpy_obj)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], onnx_element_type: int) -> Self:
        """Takes the bits of `data` for elements of another type of the same width."""
        dtype = SPELLINGS[find_dtype(onnx_element_type)].numpy
        if dtype.itemsize != data.itemsize:
            raise Error(f"{dtype} takes {dtype.itemsize} bytes, but {data.dtype} {data.itemsize}")
        return cls(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> Self:
        """A new value that is filled with zeros."""
        require_host(device_type)
        return cls(np.zeros(shape, SPELLINGS[find_dtype(element_type)].numpy))

    @classmethod
    def from_dlpack(cls, data: InputLike) -> Self:
        """Wraps an array of any library that supports DLPack."""
        return cls(data)

    def numpy(self) -> NDArray[Any]:
        """A NumPy array that shares this value's memory."""
        return self._array.view()

    def update_inplace(self, data: InputLike) -> None:
        """Overwrites the elements with `data`, which must have the same dtype and shape."""
        _, _, array = as_input("OrtValue", data, None)
        require_room("the OrtValue", self._array, array)
        self._array[...] = array

    def shape(self) -> list[int]:
        """The size of each axis."""
        return list(self._array.shape)

    def data_type(self) -> str:
        """The type in ONNX's words, such as "tensor(float)"."""
        return self._spelling.tensor_type

    def element_type(self) -> int:
        """The type of the elements, as a number of `onnx.TensorProto.DataType`."""
        return self._spelling.number

    def tensor_size_in_bytes(self) -> int:
        """The number of bytes that the elements take."""
        return self._array.nbytes

    def data_ptr(self) -> int:
        """The address of the first element."""
        return self._array.ctypes.data

    def device_name(self) -> str:
        """Always "cpu"."""
        return "cpu"

    def has_value(self) -> bool:
        """Always True."""
        return True

    def is_tensor(self) -> bool:
        """Always True."""
        return True

    def is_sparse_tensor(self) -> bool:
        """Always False."""
        return False

    def is_tensor_sequence(self) -> bool:
        """Always False."""
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **arguments: Any) -> Any:
        return self._array.__dlpack__(**arguments)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()


def require_room(what: str, target: NDArray[Any], source: NDArray[Any]) -> None:
    """NumPy's own assignment would convert and broadcast."""
    if (target.dtype, target.shape) != (source.dtype, source.shape):
        raise Error(
            f"{what} is {target.dtype}{list(target.shape)}, "
            f"and cannot hold {source.dtype}{list(source.shape)}"
        )
    if not target.flags.writeable:
        raise Error(f"{what} is read-only")
