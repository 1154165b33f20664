"""The Python reference has every public name, with a docstring and a signature."""

import inspect
import re

import griffe
import plait
import plait.backend
import pytest

from folders import ROOT

TEXT = "".join(page.read_text() for page in (ROOT / "docs" / "python-api").glob("*.md"))
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (plait, plait.nn, plait.backend)
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}
CALLABLE = sorted(
    path for path, value in PUBLIC.items() if callable(value) and not inspect.ismethod(value)
)


def is_field(path, name):
    """Whether `name` is a field of a dataclass or a named tuple, or a member of an enum."""
    owner = PUBLIC[path]
    if owner is plait.DType:  # Its members are the dtypes, which the page describes.
        return False
    tables = ("__dataclass_fields__", "_fields", "__members__")
    return any(name in getattr(owner, table, ()) for table in tables)


@pytest.fixture(scope="module")
def described():
    """The functions, classes and the classes' members, as the site reads them from the sources."""
    package = griffe.load(
        "plait",
        search_paths=[ROOT / "python"],
        extensions=griffe.load_extensions(str(ROOT / "scripts" / "stub_overloads.py")),
        allow_inspection=False,
        resolve_aliases=True,
    )
    found = {path: package[path.removeprefix("plait.")] for path in CALLABLE}
    return found | {
        f"{path}.{name}": member
        for path, owner in found.items()
        if owner.is_class
        for name, member in owner.all_members.items()
        if name == "__call__" or not name.startswith("_")
        if member.is_function or "property" in member.labels or is_field(path, name)
    }


def test_each_function_and_class_is_listed_once():
    assert sorted(re.findall(r"^::: (\S+)$", TEXT, re.M)) == CALLABLE


def test_each_other_name_is_mentioned():
    names = [path.rpartition(".")[2] for path in PUBLIC if path not in CALLABLE]
    assert "float32" in names
    assert [name for name in names if f"`{name}`" not in TEXT] == []


def test_nothing_lacks_a_docstring(described):
    assert {"plait.Tensor.shape", "plait.OrtValue.numpy", "plait.nn.GRU.step"} <= described.keys()
    assert {"plait.nn.GRU.hidden", "plait.ExecutionMode.ORT_PARALLEL"} <= described.keys()
    assert [path for path, each in described.items() if not each.docstring] == []


def test_each_parameter_has_a_name_and_a_type(described):
    assert [
        f"{path}: {parameter.name}"
        for path, each in described.items()
        if each.is_function or each.is_class
        for parameter in each.parameters
        if parameter.name not in ("self", "cls")
        if parameter.annotation is None or re.fullmatch(r"arg\d*", parameter.name)
    ] == []


def test_a_function_with_overloads_is_described_by_them_all(described):
    rename = described["plait.rename"]
    assert len(rename.overloads) == 2
    assert all(each.docstring.value in rename.docstring.value for each in rename.overloads)
