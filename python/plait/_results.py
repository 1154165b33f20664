"""What the functions with several results give."""

from typing import NamedTuple

from plait._tensors import Tensor


class TopK(NamedTuple):
    """The first elements of an axis in some order, and their positions on it."""

    values: Tensor
    """The chosen elements."""
    indices: Tensor
    """Their positions along the axis."""


class UniqueAll(NamedTuple):
    """The distinct elements, where each first comes, which one each element is, and how many."""

    values: Tensor
    """The distinct elements."""
    indices: Tensor
    """Where each of `values` first occurs in the flattened input."""
    inverse_indices: Tensor
    """For each element of the input, its position in `values`."""
    counts: Tensor
    """How often each of `values` occurs."""


class UniqueCounts(NamedTuple):
    """The distinct elements, and how often each comes."""

    values: Tensor
    """The distinct elements."""
    counts: Tensor
    """How often each of `values` occurs."""


class UniqueInverse(NamedTuple):
    """The distinct elements, and which of them each element is."""

    values: Tensor
    """The distinct elements."""
    inverse_indices: Tensor
    """For each element of the input, its position in `values`."""
