"""What the functions with several results give."""

from typing import NamedTuple

from plait._tensors import Tensor


class TopK(NamedTuple):
    """The first elements of an axis in some order, and their positions on it."""

    values: Tensor
    indices: Tensor


class UniqueAll(NamedTuple):
    """The distinct elements, where each first comes, which one each element is, and how many."""

    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    """The distinct elements, and how often each comes."""

    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    """The distinct elements, and which of them each element is."""

    values: Tensor
    inverse_indices: Tensor
