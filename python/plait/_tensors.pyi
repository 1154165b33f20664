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

def load_gguf(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Tensor]]:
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

def flatten(tree: object | None) -> list[Tensor]:
    """
    The tensors of a tree of dicts, lists, tuples and dataclasses, in order.
    """

def flatten_named(tree: object | None) -> list[tuple[str, Tensor]]:
    """The tensors of a tree, each after its path: "blocks.0.weight"."""

def unflatten(tree: T, tensors: Sequence[Tensor]) -> T:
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

def gradients(loss: Tensor, variables: T) -> T:
    """
    The gradient of a scalar with respect to a tree, through the history that lazy tensors keep.
    """

def _value_and_grad(arg0: Callable[..., Any], arg1: Any, /) -> tuple[Any, Any]: ...

def _custom(arg0: Callable[..., Any], arg1: Callable[..., Any], arg2: Any, arg3: bool, /) -> Any: ...

def _vmap(arg0: Callable[..., Any], arg1: AxisLike, /, *args: Any, **kwargs: Any) -> Any: ...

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
    """Writes a .plait file. It appears whole or not at all."""

def weights(model: Model) -> dict[str, Tensor]:
    """
    The weights that training would change, by name, as positional tensors.
    """

def call(model: Model, inputs: Sequence[Operand], weights: Mapping[str, Operand] | None = None, key: Tensor | None = None) -> list[Tensor]:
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

    def __init__(self, model: Model, data: Mapping[str, TensorLike], *, label: str = 'labels', loss: str = 'cross-entropy', optimizer: str = 'adam', learning_rate: float | None = None, weight_decay: float | None = None, batch: int = 32, shuffle: bool = True, seed: int = 0, only: str = '', freeze: str = '', resume: str | os.PathLike[str] | None = None, class_axis: int | None = None, data_parallel: bool = False) -> None:
        """
        `data` has an array for each input, and one called `label`, with the examples along their first axis.

        `loss` is "cross-entropy" or "mse", and `optimizer` "sgd", "adam" or "adamw". A weight trains if the regular
        expression `only` is found in its name and `freeze` is not. `resume` is a checkpoint to go on from.
        The device and the threads are those of `tensor_options`.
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
    def steps_per_epoch(self) -> int:
        """The last batch of an epoch may be short."""

    @property
    def steps_done(self) -> int:
        """Those before a checkpoint count."""

    def step(self) -> float:
        """
        Trains on the next batch, and gives its loss before the update. The first call compiles.
        """

    def save_model(self, path: str | os.PathLike[str]) -> None:
        """
        Writes ONNX if the model came from that, unless `path` ends in ".plait".
        """

    def save_checkpoint(self, path: str | os.PathLike[str]) -> None:
        """Writes all that `resume` needs."""
