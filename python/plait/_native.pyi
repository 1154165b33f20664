import enum
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from plait._options import RunOptions

version: str

class Error(RuntimeError):
    """A bad model, a bad input or a failed run-time check."""

class DType(enum.Enum):
    """The type of a tensor's elements, such as `plait.float32`."""

    bool = 0
    i8 = 1
    i16 = 2
    i32 = 3
    i64 = 4
    u8 = 5
    u16 = 6
    u32 = 7
    u64 = 8
    f16 = 9
    bf16 = 10
    f32 = 11
    f64 = 12

class Device(enum.Enum):
    cpu = 0
    opencl = 2
    cuda = 3

class Extent:
    @property
    def size(self) -> int | None: ...
    @property
    def text(self) -> str: ...

class Port:
    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def shape(self) -> list[Extent]: ...

class Executable:
    @property
    def inputs(self) -> list[Port]: ...
    @property
    def outputs(self) -> list[Port]: ...
    def run(
        self,
        inputs: Sequence[tuple[str, DType, NDArray[Any]]],
        options: RunOptions | None,
        bound: Sequence[tuple[int, DType, NDArray[Any]]],
        refuse: Callable[[int, NDArray[Any]], None] | None,
    ) -> list[NDArray[Any]]: ...

class Options:
    def __init__(
        self,
        threads: int,
        precise: bool,
        fast: bool,
        cache: bool,
        device: Device,
        index: int,
        tf32: bool,
        expected_sizes: dict[str, int],
    ) -> None: ...

class Model:
    @property
    def inputs(self) -> list[Port]: ...
    def metadata(self) -> dict[str, Any]: ...
    def declarations(self) -> tuple[list[Port], dict[str, list[str]], list[Path]]: ...
    def compile(self, options: Options) -> Executable:
        """Takes the model, as a `StatefulSession` does. It must not be used afterwards."""

class StatefulSession:
    def __init__(self, model: Model, kept: Sequence[tuple[str, str]], options: Options) -> None: ...
    @property
    def inputs(self) -> list[Port]: ...
    @property
    def outputs(self) -> list[Port]: ...
    @property
    def states(self) -> list[Port]: ...
    def run(
        self,
        inputs: Sequence[tuple[str, DType, NDArray[Any]]],
        options: RunOptions | None,
        bound: Sequence[tuple[int, DType, NDArray[Any]]],
        refuse: Callable[[int, NDArray[Any]], None] | None,
    ) -> list[NDArray[Any]]: ...
    def get_state(self, name: str) -> NDArray[Any]: ...
    def set_state(self, name: str, dtype: DType, array: NDArray[Any]) -> None: ...
    def reset_state(self) -> None: ...
    def fork(self) -> StatefulSession: ...

def bf16_bits(tensor: object) -> NDArray[Any] | None: ...
def is_installed(kind: Device) -> bool: ...
def require_device(kind: Device) -> None: ...
def load_file(path: str | os.PathLike[str]) -> Model: ...
def load_bytes(model: bytes) -> Model: ...
