"""The lessons, and the guides that need no download. `make check-guides` follows the others."""

import os
import sys
from pathlib import Path

import pytest

from folders import BUILD, ROOT
from harness.walkthrough import StepError, downloads, follow, installed

PAGES = [
    page
    for folder in ("tutorial", "guides")
    for page in sorted((ROOT / "docs" / folder).glob("*.md"))
    if "```" in page.read_text() and not downloads(page)
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_prints_what_it_shows(page, tmp_path):
    with installed(BUILD, Path(sys.executable), tmp_path) as environment:
        assert follow(page, tmp_path, environment) == []


def follow_text(text, folder):
    (folder / "page.md").write_text(text)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return follow(folder / "page.md", folder, {"PATH": path})


@pytest.mark.parametrize(
    ("comment", "shown", "is_printed"),
    [
        ("", "loss 0.25", True),
        ("", "loss 0.26", False),
        ("", "loss -0.25", False),
        ("<!-- approximately -->\n", "loss 0.26", True),
        ("<!-- approximately -->\n", "loss 0.5", False),
        ("<!-- times vary -->\n", "loss 7", True),
        ("<!-- times vary -->\n", "gain 0.25", False),
    ],
)
def test_shown_output_is_compared(comment, shown, is_printed, tmp_path):
    page = "```python\nx = 0.25\n```\n```python\nprint('loss', x)\n```\n"
    missing = follow_text(f"{page}{comment}```text\n{shown}\n```\n", tmp_path)
    assert missing == ([] if is_printed else [shown])


@pytest.mark.parametrize("block", ["python\n1 / 0", "sh\nfalse | cat", "cpp\nint unnamed;"])
def test_a_block_that_does_not_run_fails_its_page(block, tmp_path):
    with pytest.raises(StepError):
        follow_text(f"```{block}\n```\n", tmp_path)
