"""The pages of the manual, and their samples."""

import re

from folders import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def samples(language):
    """By "PAGE_N"."""
    return {
        f"{page.stem}_{number}": text
        for page in PAGES
        for number, text in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL), start=1
        )
    }
