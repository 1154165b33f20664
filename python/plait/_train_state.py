"""What an optimizer carries from step to step."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from plait._tensors import Tensor

T = TypeVar("T")


@dataclass(eq=False)
class TrainState(Generic[T]):
    """Parameters, and what an optimizer remembers of them. It is a tree too."""

    parameters: T
    """The tree of tensors that trains."""
    moments: list[T]
    """Running averages: none for plain SGD, one with momentum, and two for Adam and AdamW."""
    steps: Tensor
    """The updates so far: an int64 scalar."""
    skipped: Tensor | None = None
    """For Adam and AdamW: the number of steps in which each parameter had no gradient."""
