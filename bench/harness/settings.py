"""What every part of one run of the benchmark is given."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    build: Path  # Plait's: it has bin/, python/ and bench/.
    scratch: Path  # Removed after the run.
    threads: Sequence[int]
    seconds: float  # For each contestant of each comparison.
    trainers: Sequence[str] = ()  # The peers that take part in a race of training steps.

    def folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(dir=self.scratch)

    def plait_environment(self, cache: str | Path) -> dict[str, str | Path]:
        """With a cache of the run's own: a hit is no compilation, and the user's is left alone."""
        return {"PYTHONPATH": self.build / "python", "PLAIT_CACHE_DIR": cache}
