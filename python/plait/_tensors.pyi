# `make docs` writes this file from python/tensors/. Do not edit it.
# mypy: disable-error-code="assignment, misc, overload-overlap, override"

"""Tensors, their ops and their transforms."""

from plait._types import (
    Any,
    AxesLike,
    AxisLike,
    Callable,
    DType,
    DTypeLike,
    DimLike,
    Iterator,
    Mapping,
    NDArray,
    Operand,
    Sequence,
    ShapeLike,
    SupportsDLPack,
    T,
    TensorLike,
    U,
    V,
)
from collections.abc import Sequence
import os
from typing import overload


class Tensor:
    """
    An immutable array, whose axes have names or positions.

    Ops only record what to do. A read, such as `np.asarray(x)` or `float(x)`, compiles and runs what it needs.
    """

    @property
    def dtype(self) -> DType:
        """The type of the elements."""

    @property
    def ndim(self) -> int:
        """The number of axes."""

    @property
    def shape(self) -> tuple[int | Size, ...]:
        """The extents, in order. That of a dynamic axis is a `Size`."""

    @property
    def axes(self) -> tuple[str, ...]:
        """The names of the axes, in order; none if it is positional."""

    @property
    def size(self) -> int | Size:
        """The number of elements."""

    @property
    def T(self) -> Tensor:
        """A matrix with its two axes swapped."""

    @property
    def mT(self) -> Tensor:
        """The tensor with its last two axes swapped."""

    @property
    def device(self) -> str:
        """
        Always "cpu", where it is read. `set_tensor_options` says where it is computed.
        """

    def to_device(self, device: str, *, stream: object | None = None) -> Tensor:
        """The same tensor; see `device`."""

    def extent(self, axis: AxisLike) -> int | Size:
        """The extent of an axis, by name or by position."""

    def has(self, axis: str) -> bool:
        """Whether an axis has this name."""

    def __len__(self) -> int: ...

    def item(self) -> Any:
        """Reads the only element, as a bool, an int or a float."""

    def tolist(self) -> Any:
        """Reads the elements, as nested lists."""

    def __bool__(self) -> bool: ...

    def __int__(self) -> int: ...

    def __float__(self) -> float: ...

    def __complex__(self) -> complex: ...

    def __index__(self) -> int: ...

    def __repr__(self) -> str: ...

    def __copy__(self) -> Tensor: ...

    def __deepcopy__(self, arg: object, /) -> Tensor: ...

    def __getstate__(self) -> tuple[NDArray[Any], list[str]]: ...

    def __setstate__(self, arg: tuple[NDArray[Any], Sequence[str]], /) -> None: ...

    def __array__(self, dtype: Any | None = None, copy: bool | None = None) -> NDArray[Any]:
        """
        A read. Unless it is a copy, the array shares the tensor's memory and is read-only.
        """

    def __dlpack__(self, *, stream: object | None = None, max_version: tuple[int, int] | None = None, dl_device: tuple[int, int] | None = None, copy: bool | None = None) -> Any:
        """
        A read. Unless it is a copy, the consumer must not write to the memory.
        """

    def __dlpack_device__(self) -> tuple[int, int]: ...

    __array_priority__: int = 100

    def __add__(self, arg: Operand, /) -> Tensor: ...

    def __radd__(self, arg: Operand, /) -> Tensor: ...

    def __sub__(self, arg: Operand, /) -> Tensor: ...

    def __rsub__(self, arg: Operand, /) -> Tensor: ...

    def __mul__(self, arg: Operand, /) -> Tensor: ...

    def __rmul__(self, arg: Operand, /) -> Tensor: ...

    def __truediv__(self, arg: Operand, /) -> Tensor: ...

    def __rtruediv__(self, arg: Operand, /) -> Tensor: ...

    def __pow__(self, arg: Operand, /) -> Tensor: ...

    def __rpow__(self, arg: Operand, /) -> Tensor: ...

    def __and__(self, arg: Operand, /) -> Tensor: ...

    def __rand__(self, arg: Operand, /) -> Tensor: ...

    def __or__(self, arg: Operand, /) -> Tensor: ...

    def __ror__(self, arg: Operand, /) -> Tensor: ...

    def __matmul__(self, arg: Operand, /) -> Tensor: ...

    def __rmatmul__(self, arg: Operand, /) -> Tensor: ...

    def __lt__(self, arg: Operand, /) -> Tensor: ...

    def __le__(self, arg: Operand, /) -> Tensor: ...

    def __gt__(self, arg: Operand, /) -> Tensor: ...

    def __ge__(self, arg: Operand, /) -> Tensor: ...

    def __eq__(self, arg: Operand, /) -> Tensor: ...

    def __ne__(self, arg: Operand, /) -> Tensor: ...

    __hash__: None = None

    def __neg__(self) -> Tensor: ...

    def __pos__(self) -> Tensor: ...

    def __invert__(self) -> Tensor: ...

    def __abs__(self) -> Tensor: ...

def evaluate(tensors: Sequence[Tensor]) -> None:
    """
    Computes the tensors in one program, so that they share their work and later reads are free.
    """

def asarray(obj: TensorLike, *, dtype: DTypeLike | None = None, device: str | None = None, copy: bool | None = None, axes: Sequence[str] | None = None) -> Tensor:
    """
    A tensor of an array of any library, or of Python's numbers and lists.

    `axes` names its axes. The elements are copied unless `copy` is False, since a tensor never changes.
    Python's floats give float32, and its integers int64.
    """

def from_dlpack(x: SupportsDLPack, *, device: str | None = None, copy: bool | None = None, axes: Sequence[str] | None = None) -> Tensor:
    """
    A tensor that shares the memory of another library's array, if that is contiguous.

    Do not write to the array while a result that depends on it is yet to be read.
    """

def load_gguf(path: str | os.PathLike) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """
    The metadata and the tensors of a GGUF file, each by name.

    A linear layer's matrix is [outputs, inputs]. Tensors of a quantized type, of F16 or of BF16
    have the dtype float32, but stay narrow in memory.
    """

class Size:
    """
    An extent that depends on a dynamic axis, as a traced tensor's `shape` may have.

    With integers, `+ - * // %` give a size, and `==` tells whether two are known to be equal.
    Other arithmetic gives a scalar tensor.
    """

    @overload
    def __add__(self, arg: int | Size, /) -> int | Size: ...

    @overload
    def __add__(self, arg: Operand, /) -> Tensor: ...

    @overload
    def __radd__(self, arg: int | Size, /) -> int | Size: ...

    @overload
    def __radd__(self, arg: Operand, /) -> Tensor: ...

    @overload
    def __sub__(self, arg: int | Size, /) -> int | Size: ...

    @overload
    def __sub__(self, arg: Operand, /) -> Tensor: ...

    @overload
    def __rsub__(self, arg: int | Size, /) -> int | Size: ...

    @overload
    def __rsub__(self, arg: Operand, /) -> Tensor: ...

    @overload
    def __mul__(self, arg: int | Size, /) -> int | Size: ...

    @overload
    def __mul__(self, arg: Operand, /) -> Tensor: ...

    @overload
    def __rmul__(self, arg: int | Size, /) -> int | Size: ...

    @overload
    def __rmul__(self, arg: Operand, /) -> Tensor: ...

    def __floordiv__(self, arg: int | Size, /) -> int | Size: ...

    def __rfloordiv__(self, arg: int | Size, /) -> int | Size: ...

    def __mod__(self, arg: int | Size, /) -> int | Size: ...

    def __rmod__(self, arg: int | Size, /) -> int | Size: ...

    def __truediv__(self, arg: Operand, /) -> Tensor: ...

    def __rtruediv__(self, arg: Operand, /) -> Tensor: ...

    def __pow__(self, arg: Operand, /) -> Tensor: ...

    def __rpow__(self, arg: Operand, /) -> Tensor: ...

    def __and__(self, arg: Operand, /) -> Tensor: ...

    def __rand__(self, arg: Operand, /) -> Tensor: ...

    def __or__(self, arg: Operand, /) -> Tensor: ...

    def __ror__(self, arg: Operand, /) -> Tensor: ...

    def __matmul__(self, arg: Operand, /) -> Tensor: ...

    def __rmatmul__(self, arg: Operand, /) -> Tensor: ...

    def __lt__(self, arg: Operand, /) -> Tensor: ...

    def __le__(self, arg: Operand, /) -> Tensor: ...

    def __gt__(self, arg: Operand, /) -> Tensor: ...

    def __ge__(self, arg: Operand, /) -> Tensor: ...

    def __neg__(self) -> int | Size: ...

    def __eq__(self, arg: int | Size, /) -> bool: ...

    def __hash__(self) -> int: ...

    def __repr__(self) -> str: ...

    def __index__(self) -> int: ...

    def __bool__(self) -> bool: ...

def set_tensor_options(*, device: str = ..., device_index: int = ..., threads: int = ..., precise: bool = ..., fast: bool = ..., tf32: bool = ..., cache: bool = ..., expected_sizes: Mapping[str, int] = ...) -> None:
    """
    Changes how all tensors of the process are computed from now on. An option that is not given stays.

    `device` is "cpu", "opencl", "cuda", or "reference" for the interpreter. `threads` may be 0, for one on each core.
    `fast` trades a little accuracy for speed, and `precise` forbids any such trade.
    """

def tensor_options() -> dict[str, Any]:
    """The present options, as keywords for `set_tensor_options`."""

def devices(kind: str) -> list[dict[str, Any]]:
    """
    The `name`, `memory_bytes` and `has_f64` of each device of a kind, such as "cuda".
    If there is none, an `Error` says why.
    """

def compilation_count() -> int:
    """
    The number of programs that reads and `jit` have compiled in this process.
    """
