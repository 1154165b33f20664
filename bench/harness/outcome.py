"""What came of one contest, and the row of results that it makes."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from harness.agreement import TOLERANCE, relative_error
from harness.results import Row
from harness.runtimes import REFERENCE
from harness.workers import Turns, medians, speedups

Outputs = list[NDArray[Any]]


@dataclass(frozen=True)
class Outcome:
    threads: int
    turns: Turns
    outputs: dict[str, Outputs]
    findings: dict[str, dict[str, Any]] = field(default_factory=dict)  # Each worker's.

    def found(self, figure: str) -> dict[str, float]:
        return {name: each[figure] for name, each in self.findings.items() if figure in each}

    def row(self, part: str, title: str, judge: str = REFERENCE, limit: float = TOLERANCE) -> Row:
        """The others' outputs must be within `limit` of the judge's."""
        errors = {
            name: relative_error(outputs, self.outputs[judge])
            for name, outputs in self.outputs.items()
            if name != judge
        }
        return Row(
            part,
            title,
            self.threads,
            seconds=medians(self.turns),
            speedups=speedups(self.turns),
            first_seconds=self.found("seconds"),
            megabytes=self.found("megabytes"),
            errors=errors,
            agrees=all(error <= limit for error in errors.values()),
        )
