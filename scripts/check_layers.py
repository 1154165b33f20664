"""Checks that each C and C++ file includes only what its folder may build on, and that only
src/platform knows the operating system."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The folders of src/. Each may include from itself and from those before it.
LAYERS = (
    "platform",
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
PLATFORM_FOLDER = Path("src/platform")

# The library does not export src/platform, so these compile their own copies of some of its files.
BUILT_IN = {
    "cli": ("platform/paths.hpp", "platform/process.hpp", "platform/terminal.hpp"),
    "python": ("platform/clock.hpp",),
}
# What a port must bring along. The benchmarks and examples are not part of it.
PORTABLE_AREAS = ("cli", "include", "python", "src")
C_HEADERS = ("stddef.h", "stdint.h", "stdlib.h", "string.h")
# Any other header in angle brackets that ends in ".h" is taken for the system's.
PORTABLE_HEADERS = (
    *C_HEADERS,
    "fmt/",
    "llvm/",
    "llvm-c/",
    "nanobind/",
    "plait/",
    "xxhash.h",
    "zip.h",
)

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]')
STRING_OR_COMMENT = re.compile(r"""'(?:\\.|[^'\\])'|"(?:\\.|[^"\\])*"|//.*""")
SYSTEM_FILE = re.compile(r'^"(/(dev|etc|proc|sys|usr)\b|(proc|sys)/)|\.so[."]')


def system_complaint(file: Path, header: str) -> str | None:
    """Why `file` may not include `header` in angle brackets; None if it may."""
    is_of_system = header.endswith(".h") and not header.startswith(PORTABLE_HEADERS)
    if not is_of_system or file.parts[0] not in PORTABLE_AREAS:
        return None
    if not file.is_relative_to(PLATFORM_FOLDER):
        return f"only {PLATFORM_FOLDER} may include the system's headers"
    return "the interface may not show the system's headers" if file.suffix == ".hpp" else None


def complaint(root: Path, file: Path, header: str) -> str | None:
    """Why `file`, a path from `root`, may not include `header`; None if it may."""
    area, folder = file.parts[:2]
    if header.startswith(("llvm/", "llvm-c/")) and not file.is_relative_to(LLVM_FOLDER):
        return f"only {LLVM_FOLDER} may see LLVM"
    if ".." in Path(header).parts:
        return "an include may not climb out of its folder"

    if area == "include":
        is_standard = not Path(header).suffix or header in C_HEADERS
        if not is_standard and not header.startswith("plait/"):
            return "a public header may include only public and standard headers"
    elif (root / "src" / header).is_file():
        layer = Path(header).parts[0]
        if header in BUILT_IN.get(area, ()):
            return None
        if area != "src":
            return f"{area}/ may use only the public API"
        if folder not in LAYERS:
            return f"src/{folder} has no place among the layers"
        if layer not in LAYERS[: LAYERS.index(folder) + 1]:
            return f"src/{folder} may not build on src/{layer}"
    return None


def faults_of_line(root: Path, file: Path, line: str) -> Iterator[str]:
    if include := INCLUDE.match(line):
        bracket, header = include.groups()
        reason = system_complaint(file, header) if bracket == "<" else None
        if reason := reason or complaint(root, file, header):
            yield f"{header}: {reason}"
    elif file.parts[0] in PORTABLE_AREAS and not file.is_relative_to(PLATFORM_FOLDER):
        for text in STRING_OR_COMMENT.findall(line):
            if text.startswith('"') and SYSTEM_FILE.search(text):
                yield f"{text}: only {PLATFORM_FOLDER} may name the system's files"


def violations(root: Path) -> Iterator[str]:
    for area in ("include", "src", *USERS_OF_THE_PUBLIC_API):
        for path in sorted((root / area).rglob("*")):
            if path.suffix not in (".c", ".h", ".cpp", ".hpp"):
                continue
            file = path.relative_to(root)
            for number, line in enumerate(path.read_text().splitlines(), start=1):
                yield from (f"{file}:{number}: {each}" for each in faults_of_line(root, file, line))


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path.cwd())) or None)
