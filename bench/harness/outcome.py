"""What came of one contest, and the row of results that it makes."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from harness.agreement import TOLERANCE, Norm, largest, relative_error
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

    def among(self, *names: str) -> "Outcome":
        """As if these alone had taken part, in this order."""
        return self.renamed({name: name for name in names})

    def renamed(self, names: dict[str, str]) -> "Outcome":
        """Likewise for the values of `names`, each under its key."""

        def chosen(figures: dict[str, Any]) -> dict[str, Any]:
            return {new: figures[old] for new, old in names.items()}

        return Outcome(
            self.threads, chosen(self.turns), chosen(self.outputs), chosen(self.findings)
        )

    def row(
        self,
        part: str,
        title: str,
        judge: str = REFERENCE,
        limit: float = TOLERANCE,
        norm: Norm = largest,
        exempt: Container[str] = (),
    ) -> Row:
        """The others' outputs must be within `limit` of the judge's, unless they are `exempt`."""
        errors = {
            name: relative_error(outputs, self.outputs[judge], norm)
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
            agrees=all(error <= limit for name, error in errors.items() if name not in exempt),
        )
