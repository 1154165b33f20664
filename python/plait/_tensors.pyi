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
    IndexLike,
    Iterator,
    Mapping,
    NDArray,
    NodeArg,
    Operand,
    Sequence,
    ShapeLike,
    SupportsDLPack,
    T,
    TensorLike,
    TrainState,
    U,
    V,
)
from collections.abc import Mapping, Sequence
import os
from typing import Literal, Never, overload

import plait._results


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

    def __floordiv__(self, arg: Operand, /) -> Tensor: ...

    def __rfloordiv__(self, arg: Operand, /) -> Tensor: ...

    def __mod__(self, arg: Operand, /) -> Tensor: ...

    def __rmod__(self, arg: Operand, /) -> Tensor: ...

    def __pow__(self, arg: Operand, /) -> Tensor: ...

    def __rpow__(self, arg: Operand, /) -> Tensor: ...

    def __and__(self, arg: Operand, /) -> Tensor: ...

    def __rand__(self, arg: Operand, /) -> Tensor: ...

    def __or__(self, arg: Operand, /) -> Tensor: ...

    def __ror__(self, arg: Operand, /) -> Tensor: ...

    def __xor__(self, arg: Operand, /) -> Tensor: ...

    def __rxor__(self, arg: Operand, /) -> Tensor: ...

    def __lshift__(self, arg: Operand, /) -> Tensor: ...

    def __rlshift__(self, arg: Operand, /) -> Tensor: ...

    def __rshift__(self, arg: Operand, /) -> Tensor: ...

    def __rrshift__(self, arg: Operand, /) -> Tensor: ...

    def __matmul__(self, arg: Operand, /) -> Tensor: ...

    def __rmatmul__(self, arg: Operand, /) -> Tensor: ...

    def __lt__(self, arg: Operand, /) -> Tensor: ...

    def __le__(self, arg: Operand, /) -> Tensor: ...

    def __gt__(self, arg: Operand, /) -> Tensor: ...

    def __ge__(self, arg: Operand, /) -> Tensor: ...

    def __divmod__(self, arg: Operand, /) -> tuple[Tensor, Tensor]: ...

    def __rdivmod__(self, arg: Operand, /) -> tuple[Tensor, Tensor]: ...

    def __eq__(self, arg: Operand, /) -> Tensor: ...

    def __ne__(self, arg: Operand, /) -> Tensor: ...

    __hash__: None = None

    def __neg__(self) -> Tensor: ...

    def __pos__(self) -> Tensor: ...

    def __invert__(self) -> Tensor: ...

    def __abs__(self) -> Tensor: ...

    def __round__(self, ndigits: int | None = None) -> Tensor: ...

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        """
        The module `plait`, which is the array API standard's namespace for tensors.
        """

    def __getitem__(self, arg: IndexLike | None, /) -> Tensor:
        """
        NumPy's indexing. A named tensor takes a dict: `x[{"time": slice(1, None)}]`.
        """

    def __setitem__(self, arg0: Never | None, arg1: object | None, /) -> None:
        """Raises a TypeError, since a tensor never changes."""

    def __iter__(self) -> Iterator[Tensor]:
        """Goes along the first axis."""

    def __contains__(self, arg: Operand, /) -> bool:
        """Reads whether any element equals the value."""

def evaluate(tensors: Sequence[Operand]) -> None:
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

def load_gguf(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """
    The metadata and the tensors of a GGUF file, each by name.

    A linear layer's matrix is [outputs, inputs]. Tensors of a quantized type, of F16 or of BF16
    have the dtype float32, but stay narrow in memory.
    """

class Size:
    """
    An extent that depends on a dynamic axis, as a traced tensor's `shape` may have.

    With integers, `+ - * // %` and `divmod` give sizes, and `==` tells whether two are known to be equal.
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

    @overload
    def __floordiv__(self, arg: int | Size, /) -> int | Size: ...

    @overload
    def __floordiv__(self, arg: Operand, /) -> Tensor: ...

    @overload
    def __rfloordiv__(self, arg: int | Size, /) -> int | Size: ...

    @overload
    def __rfloordiv__(self, arg: Operand, /) -> Tensor: ...

    @overload
    def __mod__(self, arg: int | Size, /) -> int | Size: ...

    @overload
    def __mod__(self, arg: Operand, /) -> Tensor: ...

    @overload
    def __rmod__(self, arg: int | Size, /) -> int | Size: ...

    @overload
    def __rmod__(self, arg: Operand, /) -> Tensor: ...

    @overload
    def __divmod__(self, arg: int | Size, /) -> tuple[int | Size, int | Size]: ...

    @overload
    def __divmod__(self, arg: Operand, /) -> tuple[Tensor, Tensor]: ...

    @overload
    def __rdivmod__(self, arg: int | Size, /) -> tuple[int | Size, int | Size]: ...

    @overload
    def __rdivmod__(self, arg: Operand, /) -> tuple[Tensor, Tensor]: ...

    def __truediv__(self, arg: Operand, /) -> Tensor: ...

    def __rtruediv__(self, arg: Operand, /) -> Tensor: ...

    def __pow__(self, arg: Operand, /) -> Tensor: ...

    def __rpow__(self, arg: Operand, /) -> Tensor: ...

    def __and__(self, arg: Operand, /) -> Tensor: ...

    def __rand__(self, arg: Operand, /) -> Tensor: ...

    def __or__(self, arg: Operand, /) -> Tensor: ...

    def __ror__(self, arg: Operand, /) -> Tensor: ...

    def __xor__(self, arg: Operand, /) -> Tensor: ...

    def __rxor__(self, arg: Operand, /) -> Tensor: ...

    def __lshift__(self, arg: Operand, /) -> Tensor: ...

    def __rlshift__(self, arg: Operand, /) -> Tensor: ...

    def __rshift__(self, arg: Operand, /) -> Tensor: ...

    def __rrshift__(self, arg: Operand, /) -> Tensor: ...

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

def zeros(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """Zeros; float32 by default."""

def zeros_like(x: Operand, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """Zeros; with the axes of `x`, and by default its dtype."""

def ones(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """Ones; float32 by default."""

def ones_like(x: Operand, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """Ones; with the axes of `x`, and by default its dtype."""

def empty(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """Zeros, since a tensor cannot be filled in; float32 by default."""

def empty_like(x: Operand, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """
    Zeros, since a tensor cannot be filled in; with the axes of `x`, and by default its dtype.
    """

def full(shape: ShapeLike, fill_value: Operand, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """One value everywhere. A float gives float32, and an integer int64."""

def full_like(x: Operand, fill_value: Operand, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """One value everywhere; with the axes of `x`, and by default its dtype."""

@overload
def arange(start: int | Size, stop: int | Size | None = None, step: int | Size = 1, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor: ...

@overload
def arange(start: float, stop: float | None = None, step: float = 1, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """
    `start`, `start + step`, ... up to but not including `stop`.

    With one argument, it counts from 0. Integers give int64, and floats float32.
    """

def iota(dim: DimLike, dtype: DTypeLike | None = None) -> Tensor:
    """
    0, 1, 2, ... along one axis: `iota(("time", 8))`, or `iota(8)`. It is int64 by default.
    """

def linspace(start: float, stop: float, num: DimLike, dtype: DTypeLike | None = None, *, device: str | None = None, endpoint: bool = True) -> Tensor:
    """
    Evenly spaced numbers. Without `endpoint`, they end one step before `stop`.
    """

def eye(n_rows: DimLike, n_cols: DimLike | None = None, *, k: int | Size = 0, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    """A matrix with ones on the diagonal `k` above the main one."""

def meshgrid(*arrays: Operand, indexing: Literal['xy', 'ij'] = 'xy') -> list[Tensor]:
    """
    Each list, repeated along the axes of the others.

    With "ij", the axes are in the order of the lists. "xy" swaps the first two.
    """

def one_hot(indices: Operand, classes: DimLike, dtype: DTypeLike | None = None) -> Tensor:
    """
    Appends the axis `classes`, with a one at each index; float32 by default.

    An index that is negative or too large gives only zeros.
    """

@overload
def tril(x: Operand, k: int | Size = 0) -> Tensor:
    """The last two axes, with zeros above the diagonal `k`."""

@overload
def tril(x: Operand, rows: str, columns: str, k: int | Size = 0) -> Tensor:
    """The same, for two axes of a named tensor."""

@overload
def triu(x: Operand, k: int | Size = 0) -> Tensor:
    """The last two axes, with zeros below the diagonal `k`."""

@overload
def triu(x: Operand, rows: str, columns: str, k: int | Size = 0) -> Tensor:
    """The same, for two axes of a named tensor."""

def random_key(seed: int) -> Tensor:
    """A key, which is a uint64 scalar. The same key gives the same numbers."""

def derive_key(key: Operand, number: Operand) -> Tensor:
    """
    A new key for an integer, such as the number of a step; or one for each of a tensor.
    """

def uniform(key: Operand, shape: ShapeLike, dtype: DTypeLike | None = None) -> Tensor:
    """Random numbers in [0, 1); float32 by default."""

def normal(key: Operand, shape: ShapeLike, dtype: DTypeLike | None = None) -> Tensor:
    """Random numbers of mean 0 and variance 1; float32 by default."""

def categorical(key: Operand, logits: Operand, axis: AxisLike = -1) -> Tensor:
    """
    Draws a position of `axis`, with the chances `softmax(logits, axis)`. The axis disappears.
    """

def cast(x: Operand, dtype: DTypeLike) -> Tensor:
    """
    `x` in another dtype.

    Integers wrap. A float goes to an integer towards 0, and saturates; NaN gives 0.
    """

def astype(x: Operand, dtype: DTypeLike, *, copy: bool = True, device: str | None = None) -> Tensor:
    """
    `x` in another dtype.

    Integers wrap. A float goes to an integer towards 0, and saturates; NaN gives 0.
    """

def result_type(*arrays_and_dtypes: Operand | DTypeLike) -> DType:
    """The dtype that tensors, dtypes and numbers promote to."""

def can_cast(from_: Tensor | DTypeLike, to: DTypeLike) -> bool:
    """Whether the standard's rules promote one dtype to the other."""

def acos(x: Operand) -> Tensor:
    """The inverse cosine, from 0 to pi."""

def acosh(x: Operand) -> Tensor:
    """The inverse hyperbolic cosine."""

def asin(x: Operand) -> Tensor:
    """The inverse sine, from -pi/2 to pi/2."""

def asinh(x: Operand) -> Tensor:
    """The inverse hyperbolic sine."""

def atan(x: Operand) -> Tensor:
    """The inverse tangent, from -pi/2 to pi/2."""

def atanh(x: Operand) -> Tensor:
    """The inverse hyperbolic tangent."""

def cos(x: Operand) -> Tensor:
    """The cosine of an angle in radians."""

def cosh(x: Operand) -> Tensor:
    """The hyperbolic cosine."""

def erf(x: Operand) -> Tensor:
    """The error function."""

def exp(x: Operand) -> Tensor:
    """`e ** x`."""

def expm1(x: Operand) -> Tensor:
    """`exp(x) - 1`, without the cancellation near 0."""

def gelu(x: Operand) -> Tensor:
    """The Gaussian error linear unit, in its exact form with `erf`."""

def log(x: Operand) -> Tensor:
    """The natural logarithm."""

def log10(x: Operand) -> Tensor:
    """The logarithm to the base 10."""

def log1p(x: Operand) -> Tensor:
    """`log(1 + x)`, without the cancellation near 0."""

def log2(x: Operand) -> Tensor:
    """The logarithm to the base 2."""

def reciprocal(x: Operand) -> Tensor:
    """`1 / x`."""

def sigmoid(x: Operand) -> Tensor:
    """`1 / (1 + exp(-x))`."""

def silu(x: Operand) -> Tensor:
    """`x * sigmoid(x)`."""

def sin(x: Operand) -> Tensor:
    """The sine of an angle in radians."""

def sinh(x: Operand) -> Tensor:
    """The hyperbolic sine."""

def softplus(x: Operand) -> Tensor:
    """`log(1 + exp(x))`, without overflow."""

def sqrt(x: Operand) -> Tensor:
    """The square root."""

def tan(x: Operand) -> Tensor:
    """The tangent of an angle in radians."""

def tanh(x: Operand) -> Tensor:
    """The hyperbolic tangent."""

def abs(x: Operand) -> Tensor:
    """The absolute value."""

def bitwise_invert(x: Operand) -> Tensor:
    """`~x`, of integers or bools."""

def ceil(x: Operand) -> Tensor:
    """Rounds up."""

def conj(x: Operand) -> Tensor:
    """`x` itself, since every dtype is real."""

def detach(x: Operand) -> Tensor:
    """The same value, through which no derivative passes."""

def floor(x: Operand) -> Tensor:
    """Rounds down."""

def isfinite(x: Operand) -> Tensor:
    """Whether each element is neither infinite nor NaN."""

def isinf(x: Operand) -> Tensor:
    """Whether each element is infinite."""

def isnan(x: Operand) -> Tensor:
    """Whether each element is NaN."""

def negative(x: Operand) -> Tensor:
    """`-x`."""

def positive(x: Operand) -> Tensor:
    """`+x`."""

def real(x: Operand) -> Tensor:
    """`x` itself, since every dtype is real."""

def relu(x: Operand) -> Tensor:
    """`maximum(x, 0)`."""

def round(x: Operand) -> Tensor:
    """Rounds to the nearest whole number, and a half to the even one."""

def sign(x: Operand) -> Tensor:
    """-1, 0 or 1; NaN for NaN."""

def signbit(x: Operand) -> Tensor:
    """Whether each element is negative, or is -0."""

def square(x: Operand) -> Tensor:
    """`x * x`."""

def trunc(x: Operand) -> Tensor:
    """Rounds towards 0."""

def logical_not(x: Operand) -> Tensor:
    """Whether each element is false, or zero."""

def add(x1: Operand, x2: Operand) -> Tensor:
    """`x1 + x2`."""

def bitwise_and(x1: Operand, x2: Operand) -> Tensor:
    """`x1 & x2`, of integers or bools."""

def bitwise_left_shift(x1: Operand, x2: Operand) -> Tensor:
    """`x1 << x2`, of integers."""

def bitwise_or(x1: Operand, x2: Operand) -> Tensor:
    """`x1 | x2`, of integers or bools."""

def bitwise_right_shift(x1: Operand, x2: Operand) -> Tensor:
    """`x1 >> x2`, of integers. It keeps the sign."""

def bitwise_xor(x1: Operand, x2: Operand) -> Tensor:
    """`x1 ^ x2`, of integers or bools."""

def equal(x1: Operand, x2: Operand) -> Tensor:
    """`x1 == x2`."""

def floor_divide(x1: Operand, x2: Operand) -> Tensor:
    """`x1 // x2`: the quotient, rounded down."""

def greater(x1: Operand, x2: Operand) -> Tensor:
    """`x1 > x2`."""

def greater_equal(x1: Operand, x2: Operand) -> Tensor:
    """`x1 >= x2`."""

def less(x1: Operand, x2: Operand) -> Tensor:
    """`x1 < x2`."""

def less_equal(x1: Operand, x2: Operand) -> Tensor:
    """`x1 <= x2`."""

def maximum(x1: Operand, x2: Operand) -> Tensor:
    """The greater of the two; NaN if either is."""

def minimum(x1: Operand, x2: Operand) -> Tensor:
    """The lesser of the two; NaN if either is."""

def multiply(x1: Operand, x2: Operand) -> Tensor:
    """`x1 * x2`."""

def not_equal(x1: Operand, x2: Operand) -> Tensor:
    """`x1 != x2`."""

def pow(x1: Operand, x2: Operand) -> Tensor:
    """`x1 ** x2`."""

def remainder(x1: Operand, x2: Operand) -> Tensor:
    """`x1 % x2`, which has the sign of `x2`."""

def subtract(x1: Operand, x2: Operand) -> Tensor:
    """`x1 - x2`."""

def atan2(x1: Operand, x2: Operand) -> Tensor:
    """The angle of the point (`x2`, `x1`), from -pi to pi."""

def copysign(x1: Operand, x2: Operand) -> Tensor:
    """The magnitude of `x1`, with the sign of `x2`."""

def divide(x1: Operand, x2: Operand) -> Tensor:
    """`x1 / x2`. Integers give float32."""

def hypot(x1: Operand, x2: Operand) -> Tensor:
    """`sqrt(x1 * x1 + x2 * x2)`, without overflow."""

def logaddexp(x1: Operand, x2: Operand) -> Tensor:
    """`log(exp(x1) + exp(x2))`, without overflow."""

def nextafter(x1: Operand, x2: Operand) -> Tensor:
    """The neighbour of `x1` on the side of `x2`."""

def logical_and(x1: Operand, x2: Operand) -> Tensor:
    """Whether both are true."""

def logical_or(x1: Operand, x2: Operand) -> Tensor:
    """Whether either is true."""

def logical_xor(x1: Operand, x2: Operand) -> Tensor:
    """Whether just one is true."""

def select(condition: Operand, x1: Operand, x2: Operand) -> Tensor:
    """`x1` where the condition holds, and `x2` elsewhere."""

def where(condition: Operand, x1: Operand, x2: Operand) -> Tensor:
    """`x1` where the condition holds, and `x2` elsewhere."""

def clamp(x: Operand, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`x`, raised to `min` and then lowered to `max`. NaN in any gives NaN."""

def clip(x: Operand, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`x`, raised to `min` and then lowered to `max`. NaN in any gives NaN."""

def gather(x: Operand, indices: Operand, axis: AxisLike) -> Tensor:
    """
    Reads at positions of an axis, whose place the axes of `indices` take.

    A name that they share with another axis of `x` is a batch axis.
    """

def take(x: Operand, indices: Operand, axis: AxisLike | None = None) -> Tensor:
    """`gather`. A list needs no axis."""

def take_along_axis(x: Operand, indices: Operand, axis: AxisLike = -1) -> Tensor:
    """`result[i, j] = x[i, indices[i, j]]`, for the last axis."""

def gather_nd(x: Operand, indices: Sequence[Operand], axis: AxesLike) -> Tensor:
    """
    Reads at points of several axes. The indices broadcast, and their axes come first.
    """

def scatter(x: Operand, indices: Operand, updates: Operand, axis: AxisLike) -> Tensor:
    """
    `x`, with `updates` where `gather` would read. Of repeated indices, the last wins.
    """

def scatter_add(x: Operand, indices: Operand, updates: Operand, axis: AxisLike) -> Tensor:
    """`x`, with `updates` added where `gather` would read."""

def slice(x: Operand, axis: AxisLike, start: int | Size, stop: int | Size, step: int = 1) -> Tensor:
    """`start:stop:step` of one axis."""

def read_slice(x: Operand, start: Operand, count: int | Size, axis: AxisLike) -> Tensor:
    """
    `count` positions of an axis from `start` on, which may be a traced integer.
    """

def update_slice(x: Operand, update: Operand, start: Operand, axis: AxisLike) -> Tensor:
    """
    `x`, with `update` in the place of as many positions of an axis from `start` on.

    The start is one integer, or has axes that come before that one.
    """

@overload
def rename(x: Operand, old: str, new: str) -> Tensor:
    """Gives an axis another name."""

@overload
def rename(x: Operand, names: Mapping[str, str]) -> Tensor:
    """Renames several axes at once, so that two can swap their names."""

def named(x: Operand, axes: Sequence[str]) -> Tensor:
    """Gives names to the axes of a positional tensor, in order."""

def positional(x: Operand, order: AxesLike) -> Tensor:
    """
    Drops the names. `order` lists all the axes, as the result is to have them.
    """

@overload
def reshape(x: Operand, shape: ShapeLike, *, copy: bool | None = None) -> Tensor:
    """
    The same elements in row-major order. One extent may be -1, for what the others leave.
    """

@overload
def reshape(x: Operand, axis: AxesLike, parts: ShapeLike) -> Tensor:
    """A `merge` of some axes, and then a `split` into `parts`."""

def split(x: Operand, axis: AxisLike, parts: ShapeLike) -> Tensor:
    """
    Puts the axes `parts` in the place of one. The last varies fastest, and one may be -1.
    """

def merge(x: Operand, axis: AxesLike, into: str | None = None) -> Tensor:
    """
    Flattens some axes, in the listed order, into one where the foremost of them stood.
    """

def expand_dims(x: Operand, axis: AxisLike = 0) -> Tensor:
    """Adds an axis of extent 1: at a position, or with a name, in front."""

def squeeze(x: Operand, axis: AxesLike) -> Tensor:
    """Drops some axes, which have extent 1."""

def permute(x: Operand, axes: AxesLike) -> Tensor:
    """
    Reorders the axes. `axes` lists them all, as the result is to have them.
    """

def permute_dims(x: Operand, axes: AxesLike) -> Tensor:
    """
    Reorders the axes. `axes` lists them all, as the result is to have them.
    """

def moveaxis(x: Operand, source: AxesLike, destination: AxesLike) -> Tensor:
    """Puts some axes at other positions. The others keep their order."""

def matrix_transpose(x: Operand) -> Tensor:
    """Swaps the last two axes of a positional tensor."""

def flip(x: Operand, axis: AxesLike | None = None) -> Tensor:
    """Reverses some axes, or all."""

def roll(x: Operand, shift: int | Size | Sequence[int | Size], axis: AxesLike | None = None) -> Tensor:
    """
    Moves each element on, round the ends. Without an axis, in row-major order.
    """

def expand(x: Operand, shape: ShapeLike) -> Tensor:
    """Repeats `x` along the axes that it lacks or has with extent 1."""

def broadcast_to(x: Operand, shape: ShapeLike) -> Tensor:
    """Repeats `x` along the axes that it lacks or has with extent 1."""

def broadcast(x: Operand, new_axes: ShapeLike) -> Tensor:
    """Appends new axes, along which `x` repeats."""

def broadcast_arrays(*arrays: Operand) -> list[Tensor]:
    """
    Each tensor, with the shape that an elementwise op on them all would give.
    """

def tile(x: Operand, repetitions: int | Size | Sequence[int | Size], axis: AxesLike | None = None) -> Tensor:
    """
    Repeats whole axes: `1 2` becomes `1 2 1 2`. By default, the last ones are meant.
    """

@overload
def repeat(x: Operand, repeats: int | Size, axis: AxisLike | None = None) -> Tensor:
    """
    Repeats each position: `1 2` becomes `1 1 2 2`. Without an axis, `x` is flattened.
    """

@overload
def repeat(x: Operand, repeats: Operand, axis: AxisLike | None = None) -> Tensor:
    """The same, with a count for each position."""

def concat(arrays: Sequence[Operand], axis: AxisLike | None = 0) -> Tensor:
    """Joins tensors along an axis. With None, they are flattened first."""

def stack(arrays: Sequence[Operand], axis: AxisLike = 0) -> Tensor:
    """Joins tensors of one shape along a new axis."""

def stack_along(arrays: Sequence[Operand], axis: AxisLike = 0) -> Tensor:
    """Joins tensors of one shape along a new axis."""

def unstack(x: Operand, axis: AxisLike = 0) -> tuple[Tensor, ...]:
    """A tensor for each position of an axis, which disappears."""

def pad(x: Operand, padding: Mapping[Any, tuple[int | Size, int | Size]], fill: Operand = 0) -> Tensor:
    """
    Adds positions before and after: `pad(x, {"row": (1, 2)})`. A negative count crops.
    """

def conv(x: Operand, weights: Operand, spatial: AxesLike | None = None, channels: AxisLike | None = None, *, stride: int | Size | Sequence[int | Size] = 1, padding: int | Size | Sequence[int | Size] = 0, padding_after: int | Size | Sequence[int | Size] | None = None, dilation: int | Size | Sequence[int | Size] = 1, groups: int = 1) -> Tensor:
    """
    Cross-correlation over one to three axes. By default, the layout is PyTorch's.

    Named weights have the spatial axes, the channels, and the features, which take the channels' place.
    """

def conv_transpose(x: Operand, weights: Operand, spatial: AxesLike | None = None, channels: AxisLike | None = None, *, stride: int | Size | Sequence[int | Size] = 1, padding: int | Size | Sequence[int | Size] = 0, padding_after: int | Size | Sequence[int | Size] | None = None, dilation: int | Size | Sequence[int | Size] = 1, groups: int = 1, output_padding: int | Size | Sequence[int | Size] = 0) -> Tensor:
    """
    The transpose of `conv`. The weights have all the channels, and a group's features.
    """

def max_pool(x: Operand, spatial: AxesLike | None = None, *, kernel: int | Size | Sequence[int | Size] = 2, stride: int | Size | Sequence[int | Size] | None = None, padding: int | Size | Sequence[int | Size] = 0, padding_after: int | Size | Sequence[int | Size] | None = None, dilation: int | Size | Sequence[int | Size] = 1) -> Tensor:
    """The maximum of each window. By default, the stride is the kernel."""

def average_pool(x: Operand, spatial: AxesLike | None = None, *, kernel: int | Size | Sequence[int | Size] = 2, stride: int | Size | Sequence[int | Size] | None = None, padding: int | Size | Sequence[int | Size] = 0, padding_after: int | Size | Sequence[int | Size] | None = None, dilation: int | Size | Sequence[int | Size] = 1, count_padding: bool = True) -> Tensor:
    """The mean of each window. By default, the stride is the kernel."""

def interpolate(x: Operand, axis: AxesLike, extents: int | Size | Sequence[int | Size], *, mode: Literal['nearest', 'linear', 'cubic'] = 'linear', align_corners: bool = False, antialias: bool = False) -> Tensor:
    """Resizes some axes, as PyTorch's `interpolate` does."""

def softmax(x: Operand, axis: AxesLike = -1) -> Tensor:
    """`exp(x) / sum(exp(x), axis)`, without overflow."""

def log_softmax(x: Operand, axis: AxesLike = -1) -> Tensor:
    """`x - logsumexp(x, axis)`."""

def layer_norm(x: Operand, axis: AxesLike = -1, epsilon: float = 1e-05) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon)`."""

def rms_norm(x: Operand, axis: AxesLike = -1, epsilon: float = 1.1920928955078125e-07) -> Tensor:
    """`x / sqrt(mean(x * x) + epsilon)`."""

def sparse_cross_entropy(logits: Operand, targets: Operand, axis: AxisLike = -1) -> Tensor:
    """
    `-log_softmax(logits, axis)` at each of the integers `targets`. It is not reduced.
    """

@overload
def attention(query: Operand, key: Operand, value: Operand, *, causal: bool = False, mask: Operand | None = None, scale: float | None = None) -> Tensor:
    """
    Scaled dot-product attention of [..., queries, width], [..., keys, width] and [..., keys, features].

    With `causal`, the last query sees all the keys. A mask of bools says which are seen, and one of floats
    adds to the scores.
    """

@overload
def attention(query: Operand, key: Operand, value: Operand, queries: str, keys: str, width: str, *, causal: bool = False, mask: Operand | None = None, scale: float | None = None) -> Tensor:
    """The same by name. The other axes of `query` and `key` are batch axes."""

def rotary(x: Operand, positions: Operand, width: AxisLike = -1, *, base: float = 10000.0, interleaved: bool = False, rotated: int | Size | None = None, frequencies: Operand | None = None) -> Tensor:
    """
    Rotary position embedding: turns pairs of the features along `width`.

    `positions` broadcast to the other axes. Pair i turns by position / base ** (2 * i / rotated),
    unless `frequencies` are given. A pair is two neighbours if `interleaved`, and else half of `rotated` apart.
    """

def matmul(x1: Operand, x2: Operand) -> Tensor:
    """`x1 @ x2`. Named operands must share just one axis, which is summed."""

def contract(a: Operand, b: Operand, axis: AxesLike, b_axis: AxesLike | None = None) -> Tensor:
    """
    Sums products over some axes, which `b` may know as `b_axis`.

    Other shared names are batch axes. The result has those, the rest of `a`, then the rest of `b`.
    Any two 8-bit integers give int32.
    """

@overload
def tensordot(x1: Operand, x2: Operand, axes: int = 2) -> Tensor:
    """
    Sums products over as many of the last axes of `x1` and the first of `x2`.
    """

@overload
def tensordot(x1: Operand, x2: Operand, axes: tuple[AxesLike, AxesLike]) -> Tensor:
    """Sums products over some axes of `x1`, and as many of `x2`."""

def vecdot(x1: Operand, x2: Operand, axis: AxisLike = -1) -> Tensor:
    """`sum(x1 * x2, axis)`, where that axis does not broadcast."""

@overload
def einsum(equation: str, /, *operands: Operand) -> Tensor:
    """
    NumPy's `einsum` of positional tensors, contracted in the cheapest order of pairs.
    """

@overload
def einsum(operands: Sequence[Operand], result: Sequence[str]) -> Tensor:
    """
    The product of named tensors, summed over all the axes but those of `result`.
    """

def sum(x: Operand, axis: AxesLike | None = None, *, dtype: DTypeLike | None = None, keepdims: bool = False) -> Tensor:
    """The sum over some axes, or all. Integers add up in 64 bits."""

def prod(x: Operand, axis: AxesLike | None = None, *, dtype: DTypeLike | None = None, keepdims: bool = False) -> Tensor:
    """The product over some axes, or all. Integers multiply in 64 bits."""

def mean(x: Operand, axis: AxesLike | None = None, *, keepdims: bool = False) -> Tensor:
    """The mean over some axes, or all."""

def max(x: Operand, axis: AxesLike | None = None, *, keepdims: bool = False) -> Tensor:
    """The maximum over some axes, or all. NaN wins."""

def min(x: Operand, axis: AxesLike | None = None, *, keepdims: bool = False) -> Tensor:
    """The minimum over some axes, or all. NaN wins."""

def logsumexp(x: Operand, axis: AxesLike | None = None, *, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(x), axis))`, without overflow."""

def all(x: Operand, axis: AxesLike | None = None, *, keepdims: bool = False) -> Tensor:
    """Whether no element is zero."""

def all_of(x: Operand, axis: AxesLike | None = None, *, keepdims: bool = False) -> Tensor:
    """Whether no element is zero."""

def any(x: Operand, axis: AxesLike | None = None, *, keepdims: bool = False) -> Tensor:
    """Whether some element is other than zero."""

def any_of(x: Operand, axis: AxesLike | None = None, *, keepdims: bool = False) -> Tensor:
    """Whether some element is other than zero."""

def count_nonzero(x: Operand, axis: AxesLike | None = None, *, keepdims: bool = False) -> Tensor:
    """The number of elements that are other than zero."""

def var(x: Operand, axis: AxesLike | None = None, correction: float = 0.0, *, keepdims: bool = False) -> Tensor:
    """The variance. Its divisor is the count less `correction`."""

def std(x: Operand, axis: AxesLike | None = None, correction: float = 0.0, *, keepdims: bool = False) -> Tensor:
    """The standard deviation: the square root of `var`."""

def stddev(x: Operand, axis: AxesLike | None = None, correction: float = 0.0, *, keepdims: bool = False) -> Tensor:
    """The standard deviation: the square root of `var`."""

def argmax(x: Operand, axis: AxisLike | None = None, *, keepdims: bool = False) -> Tensor:
    """
    The position of the first maximum. Without an axis, in row-major order.
    """

def argmin(x: Operand, axis: AxisLike | None = None, *, keepdims: bool = False) -> Tensor:
    """
    The position of the first minimum. Without an axis, in row-major order.
    """

def cumsum(x: Operand, axis: AxisLike | None = None, *, dtype: DTypeLike | None = None, include_initial: bool = False) -> Tensor:
    """The running sums. `include_initial` puts a 0 before them."""

def cumulative_sum(x: Operand, axis: AxisLike | None = None, *, dtype: DTypeLike | None = None, include_initial: bool = False) -> Tensor:
    """The running sums. `include_initial` puts a 0 before them."""

def cumprod(x: Operand, axis: AxisLike | None = None, *, dtype: DTypeLike | None = None, include_initial: bool = False) -> Tensor:
    """The running products. `include_initial` puts a 1 before them."""

def cumulative_prod(x: Operand, axis: AxisLike | None = None, *, dtype: DTypeLike | None = None, include_initial: bool = False) -> Tensor:
    """The running products. `include_initial` puts a 1 before them."""

def diff(x: Operand, axis: AxisLike = -1, n: int = 1, *, prepend: Operand | None = None, append: Operand | None = None) -> Tensor:
    """Each element less the one before it, `n` times over."""

def reduce(x: Operand, axis: AxesLike, initial: Operand, reducer: Literal['sum', 'prod', 'max', 'min']) -> Tensor:
    """A reduction that starts from `initial`, a number or a scalar."""

def sort(x: Operand, axis: AxisLike = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """The elements of an axis in order. NaN is above all numbers."""

def argsort(x: Operand, axis: AxisLike = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """
    The positions that put an axis in order. Equal elements always keep theirs.
    """

def top_k(x: Operand, k: int | Size, axis: AxisLike = -1, *, descending: bool = True) -> plait._results.TopK:
    """
    The `values` and `indices` of the first `k` elements in order: by default, the greatest.
    """

def searchsorted(x1: Operand, x2: Operand, *, side: Literal['left', 'right'] = 'left', sorter: Operand | None = None) -> Tensor:
    """
    Where each of `x2` would go in the list `x1`, which ascends or does so by `sorter`.
    """

def nonzero(x: Operand, into: str | None = None) -> tuple[Tensor, ...]:
    """
    For each axis, a list of the positions on it of the elements that are not zero.

    The lists of a named tensor go along the axis `into`.
    """

def unique(x: Operand) -> plait._results.UniqueAll:
    """
    The distinct elements in order, with their positions and counts. NaNs all differ.
    """

def unique_all(x: Operand) -> plait._results.UniqueAll:
    """
    The distinct elements in order, with their positions and counts. NaNs all differ.
    """

def unique_counts(x: Operand) -> plait._results.UniqueCounts:
    """The distinct elements in order, and how often each comes."""

def unique_inverse(x: Operand) -> plait._results.UniqueInverse:
    """The distinct elements in order, and which of them each element is."""

def unique_values(x: Operand) -> Tensor:
    """The distinct elements, in order."""

def flatten(tree: object | None) -> list[Tensor]:
    """
    The tensors of a tree of dicts, lists, tuples and dataclasses, in order.
    """

def flatten_named(tree: object | None) -> list[tuple[str, Tensor]]:
    """The tensors of a tree, each after its path: "blocks.0.weight"."""

def unflatten(tree: T, tensors: Sequence[Operand]) -> T:
    """`tree` with other tensors, given in the order of `flatten`."""

def map_tensors(f: Callable[..., Operand], tree: T, *others: Any) -> T:
    """
    `tree` with `f` of each tensor and of those at the same path in `others`.
    """

class _Programs:
    """The traces and programs of one function."""

    def __init__(self, dynamic: Sequence[str]) -> None: ...

    def run(self, arg0: Callable[..., Any], arg1: dict[Any, int], arg2: tuple[int | str, ...], arg3: tuple[Any, ...], arg4: dict[str, Any], /) -> Any: ...

def jvp(f: Callable[[T], U], x: T, tangent: T) -> tuple[U, U]:
    """
    `f(x)`, and its derivative in the direction of `tangent`, which is a tree like `x`.
    """

def vjp(f: Callable[[T], U], x: T) -> tuple[U, Callable[[U], T]]:
    """
    `f(x)`, and a function that takes a cotangent like it to the gradient with respect to `x`.
    """

def gradients(loss: Operand, variables: T) -> T:
    """
    The gradient of a scalar with respect to a tree, through the history that lazy tensors keep.
    """

def _value_and_grad(arg0: Callable[..., Any], arg1: Any, /) -> tuple[Any, Any]: ...

def _custom(arg0: Callable[..., Any], arg1: Callable[..., Any], arg2: Any, arg3: bool, /) -> Any: ...

def _vmap(arg0: Callable[..., Any], arg1: AxisLike, /, *args: Any, **kwargs: Any) -> Any: ...

def _checkpoint(arg0: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any: ...

def _on(arg0: Callable[..., Any], arg1: str, arg2: int, /, *args: Any, **kwargs: Any) -> Any: ...

def cond(predicate: Operand, if_true: Callable[[], T], if_false: Callable[[], T]) -> T:
    """
    `if_true()` if `predicate`, a bool scalar, holds, and otherwise `if_false()`.

    Both are traced, and one runs. They give trees whose tensors have the same dtypes and axes.
    """

def while_loop(condition: Callable[[T], Operand], body: Callable[[T], T], initial: T, *, bound: int | Size | None = None) -> T:
    """
    The state after `while condition(state): state = body(state)`, as one op.

    The state is a tree, in which a number that changes must be a tensor. The loop stops after `bound` steps,
    whatever its condition. A gradient needs a bound.
    """

def scan(step: Callable[[T, U], tuple[T, V]], initial: T | None, xs: U, axis: AxisLike = 0, *, reverse: bool = False) -> tuple[T, V]:
    """
    Runs `step(carry, x)`, which gives the next carry and an output, for each position of `axis`.

    `x` has the tensors of `xs` that have the axis without it, and the others whole. Gives the last carry,
    and the outputs, which get `axis` as their first.
    """

class Model:
    """A graph with its weights, from `load` or `trace`. It never changes."""

    @property
    def inputs(self) -> list[NodeArg]:
        """The name, type and shape of each input."""

    @property
    def outputs(self) -> list[NodeArg]:
        """The name, type and shape of each output."""

    @property
    def parameter_count(self) -> int:
        """The number of elements in the stored weights."""

def load(path: str | os.PathLike[str]) -> Model:
    """
    Loads an ONNX file, with any external data that it names, or a .plait file.
    """

def load_bytes(contents: bytes) -> Model:
    """Loads a model from the contents of its file."""

def save(path: str | os.PathLike[str], model: Model) -> None:
    """
    Writes ONNX if `path` ends in ".onnx", and otherwise a .plait file. It appears whole or not at all.
    """

def with_weights(model: Model, weights: Mapping[str, Operand]) -> Model:
    """
    `model` with copies of some weights, by name, in the place of its own.

    Saved as ONNX, a model that came from ONNX keeps the rest of its file.
    """

def weights(model: Model) -> dict[str, Tensor]:
    """
    The weights that training would change, by name, as positional tensors.
    """

def call(model: Model, inputs: Sequence[Operand], weights: Mapping[str, Operand] | None = None, key: Operand | None = None) -> list[Tensor]:
    """
    The model's outputs, for a tensor for each of its inputs.

    `weights` stand in for the stored ones of the same names; the rest are frozen. Random ops draw anew at
    each call, unless they are given a `key`.
    """

def trace(f: Callable[..., Any], *examples: Any, dynamic: Sequence[str] = (), names: Sequence[str] = ()) -> Model:
    """
    The graph of `f`, for arguments like `examples`. The tensors that it captures become weights.

    The extents of the `dynamic` axes stay open. `names` has one for each argument: by default "input0",
    "input1" and so on. Inputs and outputs are named by their paths.
    """

def save_safetensors(path: str | os.PathLike[str], tree: object) -> None:
    """
    Stores each tensor of a tree under its path, with the names of its axes.
    """

@overload
def load_safetensors(path: str | os.PathLike[str]) -> dict[str, Tensor]:
    """All the file's tensors, as they are stored."""

@overload
def load_safetensors(path: str | os.PathLike[str], like: T) -> T:
    """
    The tree `like`, with the file's tensors, which must have its paths, dtypes and shapes.
    """

class Trainer:
    """
    Fine-tunes a model, a step at a time, as `plait train` does. The model itself never changes.
    """

    def __init__(self, model: Model, data: Mapping[str, TensorLike] | str | os.PathLike[str] | Sequence[Mapping[str, TensorLike] | str | os.PathLike[str]], *, label: str = 'labels', loss: str = 'cross-entropy', optimizer: str = 'adam', learning_rate: float | None = None, weight_decay: float | None = None, batch: int = 32, shuffle: bool = True, seed: int = 0, only: str = '', freeze: str = '', resume: str | os.PathLike[str] | None = None, class_axis: int | None = None, data_parallel: bool = False, validation: Mapping[str, TensorLike] | str | os.PathLike[str] | Sequence[Mapping[str, TensorLike] | str | os.PathLike[str]] | None = None, epochs: int = 1, steps: int | None = None, warmup: int = 0, schedule: str = 'constant', clip: float | None = None, accumulate: int = 1, classes: int | None = None, lora: int | None = None, lora_alpha: float | None = None, memory: int | None = None) -> None:
        """
        `data` has an array for each input, and one called `label`, with the examples along their first axis.
        It may also be the path of an npz archive, or a list of either, whose parts may differ in length.
        So may `validation`. Without "labels", a language model learns its "input_ids", shifted by one.

        `loss` is "cross-entropy", "binary-cross-entropy" or "mse", and `optimizer` "sgd", "adam" or "adamw".
        A weight trains if the regular expression `only` is found in its name and `freeze` is not.
        `resume` is a checkpoint to go on from.

        The rate rises for `warmup` steps. A `schedule` of "linear" or "cosine" then takes it to 0 at the end of
        `steps`, or else of `epochs`. A step sums the gradients of `accumulate` batches, and scales them down
        to the norm `clip`.

        `classes` makes a fresh head. `lora` trains adapters of that rank, scaled by `lora_alpha` over it.
        `memory` is the most that a step may take, in MiB. The device and the threads are those of
        `tensor_options`.
        """

    @property
    def weights(self) -> dict[str, tuple[int, ...]]:
        """The shape of each weight that trains, by name."""

    @property
    def constants(self) -> dict[str, str]:
        """
        Why each initializer that looks like a constant is left alone, by name.
        """

    @property
    def notes(self) -> list[str]:
        """
        What the trainer has decided by itself, a line each. A step may add to them.
        """

    @property
    def total_steps(self) -> int:
        """
        What `steps` or `epochs` come to. Only a constant schedule can go beyond it.
        """

    @property
    def steps_per_epoch(self) -> int:
        """The last step of an epoch may have fewer examples."""

    @property
    def steps_done(self) -> int:
        """Those before a checkpoint count."""

    def step(self) -> float:
        """
        Trains on the next `accumulate` batches, and gives their loss before the update. The first call compiles.
        """

    def validate(self) -> tuple[float, float | None]:
        """
        The loss and the accuracy on `validation`, in evaluation mode. "mse" has no accuracy.
        """

    def save_model(self, path: str | os.PathLike[str]) -> None:
        """
        Writes ONNX if the model came from that, unless `path` ends in ".plait".
        """

    def save_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Writes all that `resume` needs."""

    def save_adapters(self, path: str | os.PathLike[str]) -> None:
        """Writes the adapters of `lora` alone, as safetensors."""
