import enum
import os
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

version: str

class Error(RuntimeError): ...

class DType(enum.Enum):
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
    def run(self, inputs: Sequence[tuple[str, DType, NDArray[Any]]]) -> list[NDArray[Any]]: ...

class Model:
    def metadata(self) -> dict[str, Any]: ...
    def compile(self, threads: int, precise: bool, cache: bool) -> Executable: ...

def load_file(path: str | os.PathLike[str]) -> Model: ...
def load_bytes(model: bytes) -> Model: ...
