"""What has been measured, and the JSON file in which runs of separate parts add up."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from models.cases import SUITE

# For the sweep. A ratio is capped so that a few large wins cannot hide the losses in a mean.
CAP = 3.0
SLOW = 0.8
COSTLY = 5  # A gradient that takes so many times its forward pass.


@dataclass(frozen=True)
class Row:
    """One comparison. Its figures are under the contestants' names, and the first is Plait."""

    part: str
    title: str
    threads: int
    seconds: dict[str, float] = field(default_factory=dict)
    speedups: dict[str, float] = field(default_factory=dict)  # Plait's, over each other one.
    first_seconds: dict[str, float] = field(default_factory=dict)  # Compiling, and one call.
    megabytes: dict[str, float] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)
    agrees: bool = True
    perplexities: dict[str, float] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)  # Of the cases that the row sums up.
    shares: dict[str, float] = field(default_factory=dict)  # Of a call's time.
    losses: dict[str, float] = field(default_factory=dict)  # "first", and each one's last.

    @property
    def key(self) -> tuple[str, str, int]:
        return self.part, self.title, self.threads

    @property
    def over_fastest(self) -> float:
        return min(self.speedups.values())


@dataclass
class Results:
    setup: dict[str, str] = field(default_factory=dict)  # The processor, and peers' versions.
    rows: list[Row] = field(default_factory=list)

    def add(self, row: Row) -> None:
        """In the place of an earlier measurement of the same thing."""
        self.rows = list({each.key: each for each in (*self.rows, row)}.values())

    def of(self, part: str, threads: int | None = None) -> list[Row]:
        """The suite's models come in its order, whichever was measured first."""
        rows = (row for row in self.rows if row.part == part and threads in (None, row.threads))
        places = {case.title: place for place, case in enumerate(SUITE)}
        return sorted(rows, key=lambda row: places.get(row.title, len(places)))

    def thread_counts(self, part: str) -> list[int]:
        return sorted({row.threads for row in self.of(part)})


def save(results: Results, path: Path) -> None:
    """JSON has no infinity, so the error of outputs that cannot be compared is null."""
    plain = json.loads(json.dumps(asdict(results)), parse_constant=lambda _: None)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(json.dumps(plain, indent=1) + "\n")
    partial.replace(path)


def load(path: Path) -> Results:
    def with_infinities(members: dict[str, Any]) -> dict[str, Any]:
        return {name: math.inf if value is None else value for name, value in members.items()}

    if not path.exists():
        return Results()
    stored = json.loads(path.read_text(), object_hook=with_infinities)
    return Results(stored["setup"], [Row(**row) for row in stored["rows"]])
