# `make generated` writes this file from python/tensors/. Do not edit it.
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
        """
        The size of each axis, in order. A dynamic axis has a `Size` instead of an int.
        """

    @property
    def axes(self) -> tuple[str, ...]:
        """The names of the axes, in order. It is empty for a positional tensor."""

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
        """
        Returns the same tensor, for the array API standard. `device` must be "cpu".
        """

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

    def __setstate__(self, arg: tuple[NDArray[Any], str | Sequence[str]], /) -> None: ...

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
    Computes several lazy tensors now, in one program.

    The tensors share their common work, and reading them afterwards computes
    nothing.
    """

def asarray(obj: TensorLike, *, dtype: DTypeLike | None = None, device: str | None = None, copy: bool | None = None, axes: str | Sequence[str] | None = None) -> Tensor:
    """
    Makes a tensor from an array of any library, or from Python's numbers and lists.

    Args:
        obj: The values.
        dtype: By default an array keeps its dtype, Python's floats give float32,
            and its integers give int64.
        device: Only "cpu" is accepted. See `set_tensor_options`.
        copy: The values are copied unless this is False. Do not write to a shared
            array while a result that depends on it is yet to be read.
        axes: A name for each axis. Without names, the tensor is positional.
    """

def from_dlpack(x: SupportsDLPack, *, device: str | None = None, copy: bool | None = None, axes: str | Sequence[str] | None = None) -> Tensor:
    """
    Makes a tensor that shares the memory of another library's array.

    An array that is not contiguous is copied. `axes` has a name for each axis. Do
    not write to the array while a result that depends on it is yet to be read.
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
    Changes how all tensors of the process are computed from now on.

    An option that is not given keeps its value.

    Args:
        device: "cpu", "opencl", "cuda", or "reference" for the slow interpreter.
        device_index: Which of `devices(device)` to use.
        threads: The threads that a call may use; 0 means one for each core.
        precise: Forbids algorithms that trade accuracy for speed.
        fast: Trades a little accuracy for speed: on a CPU, matrix products round
            their factors to 16-bit integers.
        tf32: Lets cuBLAS multiply float32 matrices in TF32.
        cache: Whether compiled code is read from and written to the disk cache.
        expected_sizes: The usual size of some dynamic axes, by name. It guides the
            compiler's choices; every size still runs.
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
    """A tensor of zeros; float32 by default."""

def zeros_like(x: Operand, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """A tensor of zeros. It has the axes of `x`, and by default its dtype."""

def ones(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """A tensor of ones; float32 by default."""

def ones_like(x: Operand, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """A tensor of ones. It has the axes of `x`, and by default its dtype."""

def empty(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """
    A tensor of zeros, since a tensor cannot be filled in later; float32 by default.
    """

def empty_like(x: Operand, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """
    A tensor of zeros, since a tensor cannot be filled in later. It has the axes of `x`, and by default its dtype.
    """

def full(shape: ShapeLike, fill_value: Operand, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """
    A tensor of `shape` with `fill_value` everywhere.

    Without a `dtype`, a float gives float32 and an integer gives int64.
    """

def full_like(x: Operand, fill_value: Operand, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """
    A tensor with the axes of `x` and `fill_value` everywhere.

    By default it also has the dtype of `x`.
    """

@overload
def arange(start: int | Size, stop: int | Size | None = None, step: int | Size = 1, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor: ...

@overload
def arange(start: float, stop: float | None = None, step: float = 1, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """
    The numbers `start`, `start + step`, ... up to but not including `stop`.

    With one argument, it counts from 0 up to that argument. Integers give int64,
    and floats give float32. The result is positional; `iota` counts along a named
    axis.
    """

def iota(dim: DimLike, dtype: DTypeLike | None = None) -> Tensor:
    """
    0, 1, 2, ... along one axis: `iota(("time", 8))`, or `iota(8)`. It is int64 by default.
    """

def linspace(start: float, stop: float, num: DimLike, dtype: DTypeLike | None = None, *, device: str | None = None, endpoint: bool = True) -> Tensor:
    """
    `num` evenly spaced numbers from `start` to `stop`.

    `num` is a count, or a named one such as `("time", 8)`. If `endpoint` is False,
    the numbers end one step before `stop`.
    """

def eye(n_rows: DimLike, n_cols: DimLike | None = None, *, k: int | Size = 0, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    """
    An identity matrix, or one whose ones lie `k` places above the main diagonal.
    """

def meshgrid(*arrays: Operand, indexing: Literal['xy', 'ij'] = 'xy') -> list[Tensor]:
    """
    Coordinate grids: each 1-D tensor, repeated along the axes of the others.

    With `indexing="ij"`, the axes are in the order of the tensors. "xy" swaps the
    first two.
    """

def one_hot(indices: Operand, classes: DimLike, dtype: DTypeLike | None = None) -> Tensor:
    """
    One-hot vectors for integer `indices`, along a new last axis; float32 by default.

    `classes` is the count of classes, or a named one such as `("digit", 10)`. An
    index that is negative or too large gives only zeros.
    """

@overload
def tril(x: Operand, k: int | Size = 0) -> Tensor:
    """
    The lower triangle of the last two axes: zeros replace what lies above diagonal `k`.
    """

@overload
def tril(x: Operand, rows: str, columns: str, k: int | Size = 0) -> Tensor:
    """
    For a named tensor, `rows` and `columns` name the two axes of the matrix.
    """

@overload
def triu(x: Operand, k: int | Size = 0) -> Tensor:
    """
    The upper triangle of the last two axes: zeros replace what lies below diagonal `k`.
    """

@overload
def triu(x: Operand, rows: str, columns: str, k: int | Size = 0) -> Tensor:
    """
    For a named tensor, `rows` and `columns` name the two axes of the matrix.
    """

def random_key(seed: int) -> Tensor:
    """
    A random key for an integer `seed`. A key is a uint64 scalar.

    The same key always gives the same numbers, so use `derive_key` to make one for
    each draw.
    """

def derive_key(key: Operand, number: Operand) -> Tensor:
    """
    A new random key, made from `key` and an integer such as the number of a step.

    If `number` is a tensor of integers, the result has a key for each element.
    """

def uniform(key: Operand, shape: ShapeLike, dtype: DTypeLike | None = None) -> Tensor:
    """
    Uniform random numbers in [0, 1), drawn from a `random_key`; float32 by default.
    """

def normal(key: Operand, shape: ShapeLike, dtype: DTypeLike | None = None) -> Tensor:
    """
    Standard normal random numbers, drawn from a `random_key`; float32 by default.
    """

def categorical(key: Operand, logits: Operand, axis: AxisLike = -1) -> Tensor:
    """
    Samples an index along `axis`, with the probabilities `softmax(logits, axis)`.

    The result is int64, and has the other axes of `logits`.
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
    """
    Whether the array API standard's rules promote the dtype `from_` to `to`.
    """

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
    """Stops gradients: `x`, as a constant for `grad` and `jvp`."""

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
    """
    `x`, limited to the range from `min` to `max`. NaN in any of them gives NaN.
    """

def clip(x: Operand, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """
    `x`, limited to the range from `min` to `max`. NaN in any of them gives NaN.
    """

def gather(x: Operand, indices: Operand, axis: AxisLike) -> Tensor:
    """
    The elements of `x` at the integer `indices` along `axis`, as in an embedding lookup.

    In the result, the axes of `indices` replace `axis`. A name that `indices`
    shares with another axis of `x` is a batch axis. Negative indices count from the
    end, and one that is out of range is an error.
    """

def take(x: Operand, indices: Operand, axis: AxisLike | None = None) -> Tensor:
    """The same as `gather`, but a 1-D tensor needs no `axis`."""

def take_along_axis(x: Operand, indices: Operand, axis: AxisLike = -1) -> Tensor:
    """
    Picks elements along `axis`, with `indices` that have the same axes as `x`.

    For the last axis of a matrix, `result[i, j] = x[i, indices[i, j]]`.
    """

def gather_nd(x: Operand, indices: Sequence[Operand], axis: AxesLike) -> Tensor:
    """
    Gathers along several axes at once: `indices` has a tensor for each one in `axis`.

    The indices broadcast together, and their axes come first in the result.
    """

def scatter(x: Operand, indices: Operand, updates: Operand, axis: AxisLike) -> Tensor:
    """
    A copy of `x` with `updates` written at `indices` along `axis`.

    `updates` is a scalar, or has the axes that `gather` would give. If an index is
    repeated, the last update wins.
    """

def scatter_add(x: Operand, indices: Operand, updates: Operand, axis: AxisLike) -> Tensor:
    """Like `scatter`, but adds the updates to `x`. Repeated indices add up."""

def slice(x: Operand, axis: AxisLike, start: int | Size, stop: int | Size, step: int = 1) -> Tensor:
    """
    The slice `start:stop:step` of one axis.

    The bounds are part of the compiled program. For a start that changes, use
    `read_slice`.
    """

def read_slice(x: Operand, start: Operand, count: int | Size, axis: AxisLike) -> Tensor:
    """
    The slice `start:start + count` of one axis, where `start` may be a traced tensor.

    A new `start` compiles nothing.
    """

def update_slice(x: Operand, update: Operand, start: Operand, axis: AxisLike) -> Tensor:
    """
    A copy of `x` with `update` written from `start` on along `axis`, as for a KV cache.

    `start` is an integer. For a different start in each example, it is a tensor
    whose axes come before `axis` in `x`.
    """

@overload
def rename(x: Operand, old: str, new: str) -> Tensor:
    """Gives an axis another name."""

@overload
def rename(x: Operand, names: Mapping[str, str]) -> Tensor:
    """
    With a dict from old names to new ones, it renames several axes at once, so two
    axes can swap their names.
    """

def named(x: Operand, axes: str | Sequence[str]) -> Tensor:
    """Gives names to the axes of a positional tensor, in order."""

def positional(x: Operand, order: AxesLike) -> Tensor:
    """
    Drops the names of a tensor's axes. `order` lists them all, in the order of the result.
    """

@overload
def reshape(x: Operand, shape: ShapeLike, *, copy: bool | None = None) -> Tensor:
    """
    The elements of `x` in row-major order, in a new `shape`.

    One extent may be -1, and is then inferred. `copy` has no effect. A tensor with
    several named axes needs the form with `axis`.
    """

@overload
def reshape(x: Operand, axis: AxesLike, parts: ShapeLike) -> Tensor:
    """
    With `axis` and `parts`, it does a `merge` of those axes and then a `split` into `parts`.
    """

def split(x: Operand, axis: AxisLike, parts: ShapeLike) -> Tensor:
    """
    Splits one axis into several: `split(x, "pixel", {"row": 28, "column": 28})`.

    The last part varies fastest. One extent may be -1, and is then inferred. Unlike
    NumPy's `split`, the result is one tensor.
    """

def merge(x: Operand, axis: AxesLike, into: str | None = None) -> Tensor:
    """
    Flattens several axes into one: `merge(x, ("row", "column"), "pixel")`.

    The last listed axis varies fastest. The new axis stands where the foremost of
    the old ones stood. `into` is its name, for a named tensor.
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
    """
    Moves the axes `source` to the positions `destination`. The others keep their order.
    """

def matrix_transpose(x: Operand) -> Tensor:
    """Swaps the last two axes of a positional tensor."""

def flip(x: Operand, axis: AxesLike | None = None) -> Tensor:
    """Reverses some axes, or all."""

def roll(x: Operand, shift: int | Size | Sequence[int | Size], axis: AxesLike | None = None) -> Tensor:
    """
    Shifts the elements by `shift` along `axis`, wrapping round at the ends.

    Without an axis, the elements shift in row-major order.
    """

def expand(x: Operand, shape: ShapeLike) -> Tensor:
    """
    Broadcasts `x` to `shape`: it repeats along the axes that it lacks or has with extent 1.
    """

def broadcast_to(x: Operand, shape: ShapeLike) -> Tensor:
    """
    Broadcasts `x` to `shape`: it repeats along the axes that it lacks or has with extent 1.
    """

def broadcast(x: Operand, new_axes: ShapeLike) -> Tensor:
    """
    Appends `new_axes`, a shape such as `{"time": 8}`, along which `x` repeats.
    """

def broadcast_arrays(*arrays: Operand) -> list[Tensor]:
    """
    Each tensor, with the shape that an elementwise op on them all would give.
    """

def tile(x: Operand, repetitions: int | Size | Sequence[int | Size], axis: AxesLike | None = None) -> Tensor:
    """
    Repeats whole axes: `[1, 2]` becomes `[1, 2, 1, 2]`.

    `repetitions` has a count for each axis in `axis`, or by default for each of the
    last axes.
    """

@overload
def repeat(x: Operand, repeats: int | Size, axis: AxisLike | None = None) -> Tensor:
    """
    Repeats each element along `axis`: `[1, 2]` becomes `[1, 1, 2, 2]`.

    Without an axis, `x` is flattened first.
    """

@overload
def repeat(x: Operand, repeats: Operand, axis: AxisLike | None = None) -> Tensor:
    """
    If `repeats` is a tensor, it has a count for each position of the axis.
    """

def concat(arrays: Sequence[Operand], axis: AxisLike | None = 0) -> Tensor:
    """
    Concatenates tensors along an existing axis. With `axis=None`, they are flattened first.
    """

def stack(arrays: Sequence[Operand], axis: AxisLike = 0) -> Tensor:
    """
    Stacks tensors of one shape along a new axis, which is given by position or by name.
    """

def stack_along(arrays: Sequence[Operand], axis: AxisLike = 0) -> Tensor:
    """
    Stacks tensors of one shape along a new axis, which is given by position or by name.
    """

def unstack(x: Operand, axis: AxisLike = 0) -> tuple[Tensor, ...]:
    """A tensor for each position of an axis, which disappears."""

def pad(x: Operand, padding: Mapping[Any, tuple[int | Size, int | Size]], fill: Operand = 0) -> Tensor:
    """
    Pads axes with `fill`: `pad(x, {"row": (1, 2)})` adds one row before and two after.

    The keys of `padding` are names or positions. A negative count crops.
    """

def conv(x: Operand, weights: Operand, spatial: AxesLike | None = None, channels: AxisLike | None = None, *, stride: int | Size | Sequence[int | Size] = 1, padding: int | Size | Sequence[int | Size] = 0, padding_after: int | Size | Sequence[int | Size] | None = None, dilation: int | Size | Sequence[int | Size] = 1, groups: int = 1) -> Tensor:
    """
    A convolution over one to three axes. As in PyTorch, the kernel is not flipped.

    Each size is one number for all the spatial axes, or a sequence with one for
    each.

    Args:
        x: The input. A positional one is `[batch, channels, spatial...]`.
        weights: Positional ones are `[features, channels / groups, spatial...]`.
            Named ones have the spatial axes, the channels and one more axis, the
            features, which replace the channels in the result.
        spatial: For named tensors, the axes along which the kernel slides.
        channels: For named tensors, the axis of input channels.
        stride: The step between windows.
        padding: The zeros that are added before the input.
        padding_after: The zeros after the input; by default, the same as `padding`.
        dilation: The step between the elements of a window.
        groups: The number of groups of channels that are convolved separately.
    """

def conv_transpose(x: Operand, weights: Operand, spatial: AxesLike | None = None, channels: AxisLike | None = None, *, stride: int | Size | Sequence[int | Size] = 1, padding: int | Size | Sequence[int | Size] = 0, padding_after: int | Size | Sequence[int | Size] | None = None, dilation: int | Size | Sequence[int | Size] = 1, groups: int = 1, output_padding: int | Size | Sequence[int | Size] = 0) -> Tensor:
    """
    A transposed convolution, with the arguments of `conv`.

    The weights have all the channels, and the features of one group.
    `output_padding` adds positions at the end of each spatial axis of the result.
    """

def max_pool(x: Operand, spatial: AxesLike | None = None, *, kernel: int | Size | Sequence[int | Size] = 2, stride: int | Size | Sequence[int | Size] | None = None, padding: int | Size | Sequence[int | Size] = 0, padding_after: int | Size | Sequence[int | Size] | None = None, dilation: int | Size | Sequence[int | Size] = 1) -> Tensor:
    """
    Max pooling: the maximum of each window of size `kernel`.

    By default, the stride is the kernel's size. The other arguments are those of
    `conv`.
    """

def average_pool(x: Operand, spatial: AxesLike | None = None, *, kernel: int | Size | Sequence[int | Size] = 2, stride: int | Size | Sequence[int | Size] | None = None, padding: int | Size | Sequence[int | Size] = 0, padding_after: int | Size | Sequence[int | Size] | None = None, dilation: int | Size | Sequence[int | Size] = 1, count_padding: bool = True) -> Tensor:
    """
    Average pooling: the mean of each window of size `kernel`.

    By default, the stride is the kernel's size. If `count_padding` is False, padded
    positions do not count in the divisor. The other arguments are those of `conv`.
    """

def interpolate(x: Operand, axis: AxesLike, extents: int | Size | Sequence[int | Size], *, mode: Literal['nearest', 'linear', 'cubic'] = 'linear', align_corners: bool = False, antialias: bool = False) -> Tensor:
    """
    Resizes the axes in `axis` to the sizes `extents`, as PyTorch's `interpolate` does.

    `align_corners` and `antialias` apply to the modes "linear" and "cubic".
    """

def softmax(x: Operand, axis: AxesLike = -1) -> Tensor:
    """`exp(x) / sum(exp(x), axis)`, without overflow."""

def log_softmax(x: Operand, axis: AxesLike = -1) -> Tensor:
    """`x - logsumexp(x, axis)`."""

def layer_norm(x: Operand, axis: AxesLike = -1, epsilon: float = 1e-05) -> Tensor:
    """
    `(x - mean) / sqrt(variance + epsilon)` over `axis`, with no scale or shift.
    """

def rms_norm(x: Operand, axis: AxesLike = -1, epsilon: float = 1.1920928955078125e-07) -> Tensor:
    """`x / sqrt(mean(x * x, axis) + epsilon)`, with no scale."""

def sparse_cross_entropy(logits: Operand, targets: Operand, axis: AxisLike = -1) -> Tensor:
    """
    The cross-entropy loss of each example, for integer class labels.

    `axis` is the axis of classes in `logits`, and `targets` has the other axes. The
    result is `-log_softmax(logits, axis)` at each target. Take its `mean` to get a
    scalar loss.
    """

@overload
def attention(query: Operand, key: Operand, value: Operand, *, causal: bool = False, mask: Operand | None = None, scale: float | None = None) -> Tensor:
    """
    Scaled dot-product attention.

    Positional tensors are `[..., queries, width]`, `[..., keys, width]` and `[...,
    keys, features]`.

    With `causal`, the last query sees all the keys, and each earlier query sees one
    fewer. A `mask` of bools says which keys are seen, and one of floats is added to
    the scores. `scale` multiplies the scores, and is `1 / sqrt(width)` by default.
    """

@overload
def attention(query: Operand, key: Operand, value: Operand, queries: str, keys: str, width: str, *, causal: bool = False, mask: Operand | None = None, scale: float | None = None) -> Tensor:
    """
    For named tensors, `queries` and `keys` name the two sequence axes, and `width`
    names the axis of the dot product. The other axes of `query` and `key` are batch
    axes.
    """

def rotary(x: Operand, positions: Operand, width: AxisLike = -1, *, base: float = 10000.0, interleaved: bool = False, rotated: int | Size | None = None, frequencies: Operand | None = None) -> Tensor:
    """
    Rotary position embedding (RoPE): rotates pairs of features by their position.

    Args:
        x: The queries or the keys.
        positions: The position of each token. It broadcasts to the axes of `x`
            other than `width`.
        width: The axis of features.
        base: Pair `i` turns by `position / base ** (2 * i / rotated)`.
        interleaved: Whether a pair is two neighbours. Otherwise its two features
            lie `rotated / 2` apart.
        rotated: How many features turn, from the first on; by default, all.
        frequencies: Each pair's angle for one position, to use instead of `base`.
    """

def matmul(x1: Operand, x2: Operand) -> Tensor:
    """
    The matrix product `x1 @ x2`, by NumPy's rules.

    Named operands must share exactly one axis, which is summed over.
    """

def contract(a: Operand, b: Operand, axis: AxesLike, b_axis: AxesLike | None = None) -> Tensor:
    """
    Multiplies `a` and `b`, and sums over `axis`: the matrix product for named axes.

    `axis` is one axis or several. Give `b_axis` if `b` has other names or positions
    for them. Other names that the two share are batch axes. The result has the
    batch axes, then the rest of `a`, then the rest of `b`. Two tensors of 8-bit
    integers give int32.
    """

@overload
def tensordot(x1: Operand, x2: Operand, axes: int = 2) -> Tensor:
    """
    Sums products over the last `axes` axes of `x1` and the first `axes` axes of `x2`.
    """

@overload
def tensordot(x1: Operand, x2: Operand, axes: tuple[AxesLike, AxesLike]) -> Tensor:
    """
    If `axes` is a pair, it lists the axes of `x1` and those of `x2` to sum over.
    """

def vecdot(x1: Operand, x2: Operand, axis: AxisLike = -1) -> Tensor:
    """The dot product `sum(x1 * x2, axis)`. That axis does not broadcast."""

@overload
def einsum(equation: str, /, *operands: Operand) -> Tensor:
    """
    NumPy's `einsum` of positional tensors, contracted in the cheapest order of pairs.
    """

@overload
def einsum(operands: Sequence[Operand], result: str | Sequence[str]) -> Tensor:
    """
    For named tensors, it multiplies `operands` and sums over every axis that
    `result` does not name.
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
    """
    The variance over some axes, or all. The divisor is the count minus `correction`.
    """

def std(x: Operand, axis: AxesLike | None = None, correction: float = 0.0, *, keepdims: bool = False) -> Tensor:
    """The standard deviation: the square root of `var`."""

def stddev(x: Operand, axis: AxesLike | None = None, correction: float = 0.0, *, keepdims: bool = False) -> Tensor:
    """The standard deviation: the square root of `var`."""

def argmax(x: Operand, axis: AxisLike | None = None, *, keepdims: bool = False) -> Tensor:
    """
    The index of the first maximum along `axis`, or else in the flattened tensor.
    """

def argmin(x: Operand, axis: AxisLike | None = None, *, keepdims: bool = False) -> Tensor:
    """
    The index of the first minimum along `axis`, or else in the flattened tensor.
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
    """
    The differences between neighbours along `axis`, taken `n` times.

    `prepend` and `append` are first joined to the two ends of `x`.
    """

def reduce(x: Operand, axis: AxesLike, initial: Operand, reducer: Literal['sum', 'prod', 'max', 'min']) -> Tensor:
    """
    Reduces `axis` with the `reducer` "sum", "prod", "max" or "min".

    The reduction starts from `initial`, which is a number or a scalar tensor.
    """

def sort(x: Operand, axis: AxisLike = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """
    Sorts along `axis`. The sort is always stable, and NaN is above all numbers.
    """

def argsort(x: Operand, axis: AxisLike = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """The indices that sort `axis`. The sort is always stable."""

def top_k(x: Operand, k: int | Size, axis: AxisLike = -1, *, descending: bool = True) -> plait._results.TopK:
    """
    The `k` greatest elements along `axis`, as a named tuple of `values` and `indices`.

    They are sorted. With `descending=False`, they are the `k` smallest.
    """

def searchsorted(x1: Operand, x2: Operand, *, side: Literal['left', 'right'] = 'left', sorter: Operand | None = None) -> Tensor:
    """
    The indices at which the elements of `x2` would be inserted in the sorted 1-D `x1`.

    `side` says whether a value goes before or after equal ones. If `x1` does not
    ascend, `sorter` has the indices that sort it.
    """

def nonzero(x: Operand, into: str | None = None) -> tuple[Tensor, ...]:
    """
    The indices of the nonzero elements: a 1-D tensor for each axis of `x`.

    If `x` is named, `into` names the axis of those tensors.
    """

def unique(x: Operand) -> plait._results.UniqueAll:
    """
    The sorted distinct elements of `x`, as a named tuple.

    It has the `values`, the `indices` at which each first occurs, the
    `inverse_indices` that rebuild `x` from the values, and the `counts`. No NaN
    equals another.
    """

def unique_all(x: Operand) -> plait._results.UniqueAll:
    """
    The sorted distinct elements of `x`, as a named tuple.

    It has the `values`, the `indices` at which each first occurs, the
    `inverse_indices` that rebuild `x` from the values, and the `counts`. No NaN
    equals another.
    """

def unique_counts(x: Operand) -> plait._results.UniqueCounts:
    """The fields `values` and `counts` of `unique_all`."""

def unique_inverse(x: Operand) -> plait._results.UniqueInverse:
    """The fields `values` and `inverse_indices` of `unique_all`."""

def unique_values(x: Operand) -> Tensor:
    """The sorted distinct elements of `x`."""

def flatten(tree: object | None) -> list[Tensor]:
    """
    The tensors of a tree of dicts, lists, tuples and dataclasses, in order.
    """

def flatten_named(tree: object | None) -> list[tuple[str, Tensor]]:
    """
    The tensors of a tree as `(path, tensor)` pairs, with paths such as "blocks.0.weight".
    """

def unflatten(tree: T, tensors: Sequence[Operand]) -> T:
    """`tree` with other tensors, given in the order of `flatten`."""

def map_tensors(f: Callable[..., Operand], tree: T, *others: Any) -> T:
    """
    A tree like `tree`, in which each tensor `x` is replaced by `f(x)`.

    With `others`, which are trees of the same structure, `f` also gets their
    tensors at the same path: `map_tensors(lambda p, g: p - 0.1 * g, parameters,
    gradients)`.
    """

class _Programs:
    """The traces and programs of one function."""

    def __init__(self, dynamic: str | Sequence[str]) -> None: ...

    def run(self, arg0: Callable[..., Any], arg1: dict[Any, int], arg2: tuple[int | str, ...], arg3: tuple[Any, ...], arg4: dict[str, Any], /) -> Any: ...

def jvp(f: Callable[[T], U], x: T, tangent: T) -> tuple[U, U]:
    """
    Forward mode: returns `f(x)` and its derivative in the direction `tangent`.

    `x` is a tree of tensors, and `tangent` is a tree like it.
    """

def vjp(f: Callable[[T], U], x: T) -> tuple[U, Callable[[U], T]]:
    """
    Reverse mode: returns `f(x)` and a pullback function.

    The pullback takes a cotangent, which is a tree like `f(x)`, and returns the
    gradient with respect to `x`.
    """

def gradients(loss: Operand, variables: T) -> T:
    """
    The gradient of an already built scalar `loss` with respect to the tree `variables`.

    It goes back through the history that lazy tensors keep. To differentiate a
    function, use `grad`.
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
    Runs `while condition(state): state = body(state)` as one op, and returns the state.

    The state starts as the tree `initial`, in which a number that changes must be a
    tensor. The loop stops after `bound` steps, whatever its condition. A gradient
    through the loop needs a `bound`.
    """

def scan(step: Callable[[T, U], tuple[T, V]], initial: T | None, xs: U, axis: AxisLike = 0, *, reverse: bool = False) -> tuple[T, V]:
    """
    Loops over `axis` of the tree `xs` as one op, carrying a state from step to step.

    `step(carry, x)` returns the next carry and an output; either may be None. The
    first carry is `initial`. In `x`, each tensor of `xs` that has the axis is
    sliced at the current position, and the others are whole. With `reverse`, the
    loop starts at the end.

    Returns the last carry, and the outputs stacked with `axis` as their first axis.
    """

class Model:
    """
    An immutable graph with its weights, from `load` or `trace`.

    Run it with `call`, write it with `save`, or make it a C library with
    `compile_standalone`.
    """

    @property
    def inputs(self) -> list[NodeArg]:
        """The name, type and shape of each input."""

    @property
    def outputs(self) -> list[NodeArg]:
        """The name, type and shape of each output."""

    @property
    def parameter_count(self) -> int:
        """The number of elements in the stored weights."""

    def __repr__(self) -> str: ...

def compile_standalone(model: Model, folder: str | os.PathLike[str], name: str, *, target: str = '', cpu: str = '', compact: bool = False, threads: int = 0, precise: bool = False, fast: bool = False) -> None:
    """
    Compiles a model to a C header and a static library, as `plait compile` does.

    The library holds the code and the weights, and needs only libc and libm.

    Args:
        model: A model from `load` or `trace`.
        folder: Where to write `NAME.h` and `libNAME.a`.
        name: A C identifier, with which the name of each function starts.
        target: "x86_64-linux-gnu" or "aarch64-linux-gnu". Without `target` and
            `cpu`, the code is for this machine.
        cpu: A CPU as LLVM names it, such as "x86-64-v4" or "neoverse-n1".
        compact: Keeps the weights at their original size, at some cost in speed.
        threads: The most threads that a call can use; 0 means 16.
        precise: Forbids algorithms that trade accuracy for speed.
        fast: Trades a little accuracy for speed, as in `set_tensor_options`.
    """

def load(path: str | os.PathLike[str]) -> Model:
    """
    Loads an ONNX file, with any external data that it names, or a .plait file.
    """

def load_bytes(contents: bytes) -> Model:
    """Loads a model from the contents of its file."""

def save(path: str | os.PathLike[str], model: Model) -> None:
    """
    Saves a model: as ONNX if `path` ends in ".onnx", and otherwise as a .plait file.

    The file appears whole or not at all.
    """

def with_weights(model: Model, weights: Mapping[str, Operand]) -> Model:
    """
    A new model, in which `weights`, a dict by name, replace those of `model`.

    If the model came from ONNX and is saved as ONNX, the rest of its file is kept.
    """

def weights(model: Model) -> dict[str, Tensor]:
    """
    The model's trainable weights, as a dict of positional tensors by name.
    """

def placed(model: Model, labels: str, device: str, *, device_index: int = 0) -> Model:
    """
    A new model, in which some nodes run on another device.

    A .plait file keeps the placement, and an ONNX file does not.

    Args:
        model: A model from `load` or `trace`.
        labels: A regular expression (ECMAScript), which is searched for in each node's
            name. It is an error if no name matches.
        device: "cpu", "opencl" or "cuda".
        device_index: Which of `devices(device)`.
    """

def call(model: Model, inputs: Sequence[Operand], weights: Mapping[str, Operand] | None = None, key: Operand | None = None) -> list[Tensor]:
    """
    Calls a model on tensors, and returns the list of its outputs.

    The call works under `jit` and `grad`, like any op.

    Args:
        model: A model from `load` or `trace`.
        inputs: A list with a tensor for each of `model.inputs`.
        weights: Tensors to use instead of the stored weights of the same names.
            Pass them to get gradients for them; the other weights are frozen.
        key: A `random_key` for the model's random ops. Without one, they draw new
            numbers at each call.
    """

def trace(f: Callable[..., Any], *examples: Any, dynamic: str | Sequence[str] = (), names: str | Sequence[str] = ()) -> Model:
    """
    Records the function `f` as a `Model`, which can be saved or compiled.

    The tensors that `f` captures become the model's weights. Inputs and outputs are
    named by their paths, so a result `{"logits": y}` gives the output "logits".

    Args:
        f: A function of trees of tensors.
        *examples: Arguments for `f`. Only the dtypes and shapes of their tensors
            matter.
        dynamic: The names of the axes whose size may change from call to call.
        names: A name for each argument; by default "input0", "input1" and so on.
    """

def save_safetensors(path: str | os.PathLike[str], tree: object) -> None:
    """
    Saves the tensors of a tree as a safetensors file.

    Each is stored under its path, such as "blocks.0.weight", with the names of its
    axes.
    """

@overload
def load_safetensors(path: str | os.PathLike[str]) -> dict[str, Tensor]:
    """Loads the tensors of a safetensors file, as a dict by name."""

@overload
def load_safetensors(path: str | os.PathLike[str], like: T) -> T:
    """
    With `like`, the result is a tree of the same structure. The file's tensors must
    have the paths, dtypes and shapes of those in `like`.
    """

class Trainer:
    """
    Fine-tunes a `Model` one step at a time, as the command `plait train` does.

    The given model never changes: `save_model` writes the tuned one. The device and
    the threads are those of `tensor_options`.
    """

    def __init__(self, model: Model, data: Mapping[str, TensorLike] | str | os.PathLike[str] | Sequence[Mapping[str, TensorLike] | str | os.PathLike[str]], *, label: str = 'labels', loss: str = 'cross-entropy', optimizer: str = 'adam', learning_rate: float | None = None, weight_decay: float | None = None, batch: int = 32, shuffle: bool = True, seed: int = 0, only: str = '', freeze: str = '', resume: str | os.PathLike[str] | None = None, class_axis: int | None = None, data_parallel: bool = False, validation: Mapping[str, TensorLike] | str | os.PathLike[str] | Sequence[Mapping[str, TensorLike] | str | os.PathLike[str]] | None = None, epochs: int = 1, steps: int | None = None, warmup: int = 0, schedule: str = 'constant', clip: float | None = None, accumulate: int = 1, classes: int | None = None, lora: int | None = None, lora_alpha: float | None = None, memory: int | None = None) -> None:
        """
        Prepares a run. Nothing is trained until `step` is called.

        Args:
            model: The model to tune, from `load` or `trace`.
            data: A dict with an array for each of the model's inputs and one of labels,
                with the examples along the first axis. It may also be the path of an
                npz archive, or a list of dicts or paths, which may differ in sequence
                length or image size.
            label: The name of the array of labels. If the data have "input_ids" and no
                "labels", a language model learns to predict the next token.
            loss: "cross-entropy", "binary-cross-entropy" or "mse", of the first output.
            optimizer: "sgd", "adam" or "adamw".
            learning_rate: By default 0.001, or that of the resumed checkpoint.
            weight_decay: By default 0.01 for "adamw" and otherwise 0, or that of the
                resumed checkpoint.
            batch: The batch size.
            shuffle: Whether each epoch takes the examples in a new order.
            seed: Decides that order, and the numbers that dropout draws.
            only: A regular expression. Only the weights whose names contain a match
                train.
            freeze: A regular expression. The weights whose names contain a match do not
                train.
            resume: A file from `save_checkpoint` to continue from.
            class_axis: The output's axis of classes. By default it follows from the
                shapes.
            data_parallel: Whether the ranks of `mpirun` share out each batch.
            validation: Examples for `validate`, in any form that `data` takes.
            epochs: The length of the run, for the schedule and `total_steps`.
            steps: The length of the run in steps. It overrides `epochs`.
            warmup: The steps over which the learning rate rises from 0.
            schedule: "constant", or "linear" or "cosine" to take the rate to 0 at the
                end.
            clip: Gradients whose global norm exceeds this are scaled down to it.
            accumulate: The number of batches whose gradients make one step.
            classes: Replaces the model's head with a fresh one of so many outputs.
            lora: Trains LoRA adapters of this rank, instead of the weights.
            lora_alpha: Adapters are scaled by `lora_alpha / lora`. By default it is the
                rank.
            memory: The most MiB that a step may take. A step recomputes activations to
                fit.
        """

    @property
    def weights(self) -> dict[str, tuple[int, ...]]:
        """The shape of each weight that trains, by name."""

    @property
    def constants(self) -> dict[str, str]:
        """
        The initializers that do not train because they look like constants, such as masks.

        It maps each name to the reason.
        """

    @property
    def notes(self) -> list[str]:
        """
        Messages about the trainer's own choices, such as which head it replaced.

        A step may add more.
        """

    @property
    def total_steps(self) -> int:
        """
        The length of the run in steps. Only a constant schedule can go beyond it.
        """

    @property
    def steps_per_epoch(self) -> int:
        """
        The number of steps in an epoch. The last of them may have fewer examples.
        """

    @property
    def steps_done(self) -> int:
        """The number of steps so far, including those of a resumed checkpoint."""

    @property
    def has_unfinished_validation(self) -> bool:
        """
        Whether a `validate` since the last step was interrupted or has failed.

        A checkpoint keeps this, so a resumed run can validate again before it steps.
        """

    @property
    def has_adapters(self) -> bool:
        """
        Whether `save_adapters` has anything to save.

        It is False without `lora`, and also if a new head is all that trains.
        """

    def step(self) -> float:
        """
        Trains on the next `accumulate` batches, and gives their loss before the update. The first call compiles.
        """

    def validate(self) -> tuple[float, float | None]:
        """
        Returns the loss and the accuracy on `validation`, in evaluation mode.

        For the loss "mse", the accuracy is None.
        """

    def save_model(self, path: str | os.PathLike[str]) -> None:
        """
        Saves the tuned model: as ONNX if `path` ends in ".onnx", as a .plait file if it
        ends in ".plait", and otherwise in the format that the model came from.
        """

    def save_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Saves the weights and the optimizer's state, for `resume`."""

    def save_adapters(self, path: str | os.PathLike[str]) -> None:
        """Writes the adapters of `lora` alone, as safetensors."""
