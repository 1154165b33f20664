"""Writes python/plait/_tensors.pyi, from the signatures and docstrings of the built module."""

from pathlib import Path

from nanobind.stubgen import StubGen
from plait import _tensors, _types

STUB = Path(__file__).resolve().parents[1] / "python" / "plait" / "_tensors.pyi"
HEADER = """\
# `make docs` writes this file from python/tensors/. Do not edit it.
# mypy: disable-error-code="assignment, misc, overload-overlap, override"

"""


def stub_text() -> str:
    generator = StubGen(_tensors, include_private=True)
    generator.put(_tensors)
    docstring, rest = generator.get().split("\n\n", 1)
    names = "".join(f"    {name},\n" for name in _types.__all__)
    return f"{HEADER}{docstring}\n\nfrom plait._types import (\n{names})\n{rest}"


if __name__ == "__main__":
    STUB.write_text(stub_text())
