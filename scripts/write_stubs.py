"""Writes the type stubs of python/tensors/, from the built signatures and docstrings."""

import re
from pathlib import Path
from types import ModuleType

from nanobind.stubgen import StubGen
from plait import _nn, _tensors, _types

PACKAGE = Path(__file__).resolve().parents[1] / "python" / "plait"
STUBS = {PACKAGE / "_nn.pyi": _nn, PACKAGE / "_tensors.pyi": _tensors}
HEADER = """\
# `make generated` writes this file from python/tensors/. Do not edit it.
# mypy: disable-error-code="assignment, misc, overload-overlap, override"

"""
# nanobind gives these no type.
STARRED = re.compile(r"(\*\w+)(?=[,)])")


def stub_text(module: ModuleType) -> str:
    generator = StubGen(module, include_private=True)
    generator.put(module)
    docstring, rest = generator.get().split("\n\n", 1)
    rest = re.sub(r"^def .*", lambda line: STARRED.sub(r"\1: Any", line[0]), rest, flags=re.M)
    rest = re.sub(r"os\.PathLike(?!\[)", "os.PathLike[str]", rest)
    names = "".join(f"    {name},\n" for name in _types.__all__)
    return f"{HEADER}{docstring}\n\nfrom plait._types import (\n{names})\n{rest}"


if __name__ == "__main__":
    for path, module in STUBS.items():
        path.write_text(stub_text(module))
