"""Follows a lesson or a guide as its reader would, and checks that it prints what it shows.

| Block | Is |
| --- | --- |
| Any, whose first line is a comment that starts with a file's name | Saved under that name |
| Another `python` block | Run, in one interpreter with those before it |
| `sh` | Run, but for `pip install`: the caller's environment has those packages |
| `text` | Compared: each line but `...` must be among those that the last block printed |

A comment before a block, such as `<!-- times vary -->`, changes that. `TOLERANCES` has those for
output, and `<!-- not run: REASON -->` leaves any block out.
"""

import math
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n+)?```(\w+)\n(.*?)^```", re.S | re.M)
FILE_NAME = re.compile(r"(?:#|//|/\*) ([\w/-]+\.(?:py|cpp|c|txt))\b")
NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d*)?(?:e[-+]\d+)?")

# Relative, then absolute. Training amplifies rounding, which differs from CPU to CPU.
TOLERANCES = {"": (1e-3, 1e-6), "approximately": (0.05, 0.05), "times vary": (0.0, math.inf)}

# Lets a page's plain `mpirun` start as root and on few cores, and keeps it on this machine.
OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}

# Runs each piece of its input, up to a NUL, and answers with a NUL. An exception ends it.
INTERPRETER = """
import os, sys
source, names = b"", {"__name__": "__main__"}
while chunk := os.read(0, 65536):
    source += chunk
    if source.endswith(b"\\0"):
        exec(compile(source[:-1], "<stdin>", "exec"), names)
        source = b""
        print("\\0")
"""


class Block(NamedTuple):
    comment: str
    language: str
    text: str


class StepError(Exception):
    """A block that did not run to its end."""


def blocks(page: Path) -> list[Block]:
    found = (Block(*groups) for groups in BLOCK.findall(page.read_text()))
    return [block for block in found if not block.comment.startswith("not run: ")]


def downloads(page: Path) -> bool:
    return any(block.text.startswith("pip install") for block in blocks(page))


def is_like(printed: str, shown: str, tolerance: tuple[float, float]) -> bool:
    def words(line: str) -> list[str]:
        return NUMBER.split("".join(NUMBER.sub("0;", line).split()))

    def numbers(line: str) -> list[float]:
        return [float(number.replace(",", "")) for number in NUMBER.findall(line)]

    relative, absolute = tolerance
    return words(printed) == words(shown) and all(
        math.isclose(first, second, rel_tol=relative, abs_tol=absolute)
        for first, second in zip(numbers(printed), numbers(shown), strict=True)
    )


def missing_lines(printed: str, shown: Block) -> list[str]:
    tolerance = TOLERANCES[shown.comment]
    return [
        line
        for line in shown.text.splitlines()
        if line.strip() not in ("", "...")
        and not any(is_like(each, line, tolerance) for each in printed.splitlines())
    ]


class Reader:
    """A shell and a Python prompt, in one folder."""

    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        self.folder, self.environment = folder, environment
        self.python = subprocess.Popen(
            ["python", "-u", "-c", INTERPRETER],
            cwd=folder,
            env=environment,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )

    def run_python(self, source: str) -> str:
        assert self.python.stdin
        assert self.python.stdout
        print(source, end="\0", file=self.python.stdin, flush=True)
        printed = ""
        for line in self.python.stdout:
            if line.endswith("\0\n"):
                return printed + line[:-2]
            printed += line
        raise StepError(f"{source}\n{printed}")

    def run_shell(self, commands: str) -> str:
        result = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", commands],
            cwd=self.folder,
            env=self.environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        if result.returncode != 0:
            raise StepError(f"{commands}\n{result.stdout}failed with status {result.returncode}")
        return result.stdout

    def take(self, block: Block) -> str:
        """Does what the block asks, and gives what that printed."""
        if name := FILE_NAME.match(block.text):
            (self.folder / name[1]).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name[1]).write_text(block.text)
            return ""
        if block.language == "python":
            return self.run_python(block.text)
        if block.language != "sh":
            raise StepError(f"{block.text}\nis neither named nor marked as not run")
        return "" if block.text.startswith("pip install") else self.run_shell(block.text)


def follow(page: Path, folder: Path, environment: Mapping[str, str]) -> list[str]:
    """Prints what the page's blocks print, and gives the lines that it shows and they did not."""
    reader = Reader(folder, environment)
    printed, missing = "", []
    with reader.python:
        for block in blocks(page):
            if block.language == "text":
                missing += missing_lines(printed, block)
            else:
                printed = reader.take(block)
                print(printed, end="", flush=True)
    return missing


@contextmanager
def installed(build: Path, python: Path, folder: Path) -> Iterator[dict[str, str]]:
    """The environment of a reader who has installed `build`, and works in a copy of the checkout.

    Of that copy, `folder` gets the examples alone.
    """
    root = Path(__file__).resolve().parents[2]
    (folder / "examples").symlink_to(root / "examples")
    with tempfile.TemporaryDirectory() as prefix:
        subprocess.check_output(["cmake", "--install", build, "--prefix", prefix])
        yield os.environ | {
            **OPEN_MPI,
            "PATH": os.pathsep.join([f"{prefix}/bin", str(python.parent), os.environ["PATH"]]),
            "PKG_CONFIG_PATH": str(next(Path(prefix).rglob("pkgconfig"))),
            "CMAKE_PREFIX_PATH": prefix,
            "PYTHONPATH": str(build / "python"),
        }
