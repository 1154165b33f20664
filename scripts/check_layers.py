"""Checks that each C++ file includes only what its folder may build on."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The folders of src/. Each may include from itself and from those before it.
LAYERS = (
    "base",
    "sym",
    "target",
    "runtime",
    "ir",
    "ops",
    "reference",
    "rewrite",
    "formats",
    "transform",
    "optimize",
    "loop",
    "schedule",
    "backend",
    "driver",
    "standalone",
    "tensor",
    "graph",
    "nn",
    "c_api",
)
USERS_OF_THE_PUBLIC_API = ("bench", "cli", "examples", "python")
LLVM_FOLDER = Path("src/backend/llvm")

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def complaint(root: Path, file: Path, header: str) -> str | None:
    """Why `file`, a path from `root`, may not include `header`; None if it may."""
    area, folder = file.parts[:2]
    if header.startswith(("llvm/", "llvm-c/")) and not file.is_relative_to(LLVM_FOLDER):
        return f"only {LLVM_FOLDER} may see LLVM"
    if ".." in Path(header).parts:
        return "an include may not climb out of its folder"

    if area == "include":
        is_standard = not Path(header).suffix
        if not is_standard and not header.startswith("plait/"):
            return "a public header may include only public and standard headers"
    elif (root / "src" / header).is_file():
        layer = Path(header).parts[0]
        if area != "src":
            return f"{area}/ may use only the public API"
        if folder not in LAYERS:
            return f"src/{folder} has no place among the layers"
        if layer not in LAYERS[: LAYERS.index(folder) + 1]:
            return f"src/{folder} may not build on src/{layer}"
    return None


def violations(root: Path) -> Iterator[str]:
    for area in ("include", "src", *USERS_OF_THE_PUBLIC_API):
        for path in sorted((root / area).rglob("*.[ch]pp")):
            file = path.relative_to(root)
            for number, line in enumerate(path.read_text().splitlines(), start=1):
                include = INCLUDE.match(line)
                if include and (reason := complaint(root, file, include[1])):
                    yield f"{file}:{number}: {include[1]}: {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path.cwd())) or None)
