"""The contributors' pages quote the source, and show what the compiler prints."""

import re
import sys
from pathlib import Path

import pytest

from folders import BUILD, ROOT
from harness.walkthrough import follow, installed

PAGES = sorted((ROOT / "docs" / "contributing").glob("*.md"))
EXCERPT = re.compile(r"^```cpp\n(?P<code>.*?)^```", re.S | re.M)
LINK_OR_EXCERPT = re.compile(rf"\]\((?P<path>[^)#]+\.[ch]pp)\)|{EXCERPT.pattern}", re.S | re.M)


def stale_excerpts(page):
    """A C++ block quotes the C++ file of the last link before it. `// ...` leaves lines out."""
    source, stale = "", []
    for found in LINK_OR_EXCERPT.finditer(page.read_text()):
        if found["path"]:
            source = " ".join((page.parent / found["path"]).read_text().split())
        else:
            parts = found["code"].split("// ...\n")
            stale += [part for part in parts if " ".join(part.split()) not in source]
    return stale


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_each_excerpt_is_in_the_file_that_its_page_names(page):
    assert stale_excerpts(page) == []


@pytest.mark.parametrize(
    ("link", "code", "stale"),
    [
        ("[a](a.cpp)", "int a;\n// ...\nint c;\n", []),
        ("[a](a.cpp)", "int a;\nint c;\n", ["int a;\nint c;\n"]),
        ("[a](a.cpp) [b](b.cpp)", "int a;\n", ["int a;\n"]),
        ("", "int a;\n", ["int a;\n"]),
    ],
)
def test_an_excerpt_that_has_drifted_is_found(link, code, stale, tmp_path):
    (tmp_path / "a.cpp").write_text("int a;\nint b;\n  int c;\n")
    (tmp_path / "b.cpp").write_text("int b;\n")
    (tmp_path / "page.md").write_text(f"{link}\n\n```cpp\n{code}```\n")
    assert stale_excerpts(tmp_path / "page.md") == stale


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```text" in page.read_text()], ids=lambda page: page.stem
)
def test_a_page_prints_what_it_shows(page, tmp_path):
    steps = tmp_path / page.name
    steps.write_text(EXCERPT.sub("", page.read_text()))
    with installed(BUILD, Path(sys.executable), tmp_path) as environment:
        assert follow(steps, tmp_path, environment) == []
