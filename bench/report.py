"""A run's results, as tables or as JSON."""

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from agreement import TOLERANCE
from inference import Check, Timing
from matmul import MatmulResult
from runtimes import PEERS, REFERENCE
from training import TrainingTiming


@dataclass
class Report:
    checks: list[Check] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    matmul: MatmulResult | None = None
    training: list[TrainingTiming] = field(default_factory=list)

    def disagreements(self) -> list[str]:
        errors = [(check.file, max(check.errors)) for check in self.checks]
        if self.matmul:
            errors.append(("matmul", self.matmul.error))
        return sorted({name for name, error in errors if error > TOLERANCE})

    def mean_speedups(self) -> dict[int, dict[str, float]]:
        """The geometric mean over the models, for each thread count and peer."""
        return {
            threads: {
                peer: statistics.geometric_mean(
                    timing.speedups[peer] for timing in self.timings if timing.threads == threads
                )
                for peer in PEERS
            }
            for threads in sorted({timing.threads for timing in self.timings})
        }


def as_json(report: Report) -> str:
    """JSON has no infinity, so the error of outputs that cannot be compared is null."""
    text = json.dumps(asdict(report) | {"mean_speedups": report.mean_speedups()})
    return json.dumps(json.loads(text, parse_constant=lambda _: None), indent=2)


def as_tables(report: Report) -> str:
    sections = [check_table(report.checks)] if report.checks else []
    for threads, means in report.mean_speedups().items():
        timings = [timing for timing in report.timings if timing.threads == threads]
        sections.append(timing_table(timings, means))
    if report.matmul:
        sections.append(matmul_table(report.matmul))
    if report.training:
        sections.append(training_table(report.training))
    return "\n\n".join(sections)


def table(title: str, rows: Sequence[Sequence[str]]) -> str:
    """The first column is aligned to the left, and the rest to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )
    return "\n".join([title, *(f"  {line}" for line in lines)])


def error_text(error: float) -> str:
    verdict = "ok" if error <= TOLERANCE else "WRONG"
    return f"{error:.1e} {verdict}" if math.isfinite(error) else verdict


def check_table(checks: Sequence[Check]) -> str:
    rows = [["model", "threads", "compile s", "worst error"]]
    for check in checks:
        figures = [str(check.threads), f"{check.compile_seconds:.2f}"]
        rows.append([check.file, *figures, error_text(max(check.errors))])
    return table(f"Agreement with {REFERENCE}, as a share of the largest output", rows)


def timing_table(timings: Sequence[Timing], means: dict[str, float]) -> str:
    runtimes = list(timings[0].milliseconds)
    rows = [["model", *(f"{name} ms" for name in runtimes), *(f"vs {peer}" for peer in means)]]
    for timing in timings:
        times = (f"{median:.2f}" for median in timing.milliseconds.values())
        rows.append([timing.file, *times, *(f"{ratio:.2f}x" for ratio in timing.speedups.values())])
    rows.append(["geometric mean", *[""] * len(runtimes), *(f"{x:.2f}x" for x in means.values())])
    return table(f"Medians with --threads {timings[0].threads}; above 1x, Plait is faster", rows)


def matmul_table(result: MatmulResult) -> str:
    rows = [["", "GFLOP/s", "of peak"]]
    for name, gflops in (result.gflops | {"FMA peak": result.peak_gflops}).items():
        rows.append([name, f"{gflops:.1f}", f"{gflops / result.peak_gflops:.0%}"])
    shape = "x".join(map(str, result.shape))
    return table(f"MatMul {shape} on one thread (error: {error_text(result.error)})", rows)


def training_table(timings: Sequence[TrainingTiming]) -> str:
    rows = [["step", "threads", "compile s", "plait ms", "pytorch ms", "vs pytorch"]]
    for timing in timings:
        figures = (f"{x:.2f}" for x in (timing.compile_seconds, *timing.milliseconds.values()))
        rows.append([timing.step, str(timing.threads), *figures, f"{timing.speedup:.2f}x"])
    return table("Medians of a training step with AdamW; above 1x, Plait is faster", rows)
