"""The README and the pages of the reference, and their samples."""

import re

from folders import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs" / "reference").glob("*.md"))]
CLASSIFIER = ROOT / "examples" / "fashion_mnist" / "classifier.onnx"


def samples(language):
    """By "PAGE_N"."""
    return {
        f"{page.stem}_{number}": text
        for page in PAGES
        for number, text in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL), start=1
        )
    }


def run_python(name, **names):
    exec(samples("python")[name], names)
    return names
