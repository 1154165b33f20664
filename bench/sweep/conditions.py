"""How the cases of one sweep are run."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from harness.runtimes import PEERS


@dataclass(frozen=True)
class Conditions:
    build: Path
    threads: int = 1
    seconds: float = 0.03  # For each runtime in each case.
    peers: Sequence[str] = PEERS
    interfaces: Sequence[str] = ()  # Beside a Python session.
    keep: Path | None = None  # A folder for the cases' files.
    # All timing is done inside this, which on a shared machine can hold other work off.
    alone: Callable[[], AbstractContextManager[object]] = nullcontext
