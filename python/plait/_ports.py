"""A model's inputs and outputs, as ONNX Runtime describes them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from plait._arrays import SPELLINGS
from plait._native import Extent, Port


@dataclass(frozen=True)
class NodeArg:
    """An input or an output of a model."""

    name: str
    """The name that the model gives it."""
    type: str
    """In ONNX's words: "tensor(float)"."""
    shape: list[int | str | None]
    """For each axis, its size, or an expression over the file's names for sizes, or else None."""


def made_up_symbols(inputs: Sequence[Port]) -> re.Pattern[str]:
    """The importer calls an unnamed axis "image_0", and a size that data decides "shape #0"."""
    unnamed = (
        rf"(?<!\w){re.escape(extent.text)}(?!\w)"
        for port in inputs
        for axis, extent in enumerate(port.shape)
        if extent.text == f"{port.name}_{axis}"
    )
    return re.compile("|".join([r" #\d", *unnamed]))


def describe(port: Port, made_up: re.Pattern[str]) -> NodeArg:
    def entry(extent: Extent) -> int | str | None:
        if extent.size is not None or made_up.search(extent.text):
            return extent.size
        return extent.text or None

    return NodeArg(port.name, SPELLINGS[port.dtype].tensor_type, [*map(entry, port.shape)])


def describe_all(ports: Sequence[Port], inputs: Sequence[Port]) -> list[NodeArg]:
    made_up = made_up_symbols(inputs)
    return [describe(port, made_up) for port in ports]


def with_declared_names(port: NodeArg, size_names: Mapping[str, Sequence[str]]) -> NodeArg:
    """Puts the file's own names in place of expressions.

    Clients of ONNX Runtime size their buffers by matching the names of inputs and outputs.
    """
    names = size_names.get(port.name, ())
    if len(names) != len(port.shape):
        return port
    pairs = zip(port.shape, names, strict=True)
    return replace(
        port, shape=[size if type(size) is int else name or size for size, name in pairs]
    )
