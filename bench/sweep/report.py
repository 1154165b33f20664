"""The sweep's results as text, with the worst loss first."""

import math
from collections.abc import Iterator, Sequence
from statistics import geometric_mean

from harness.runtimes import PEERS
from sweep.contest import Result

# So that a few large wins cannot hide the losses in a mean.
CAP = 3.0
SLOW = 0.8


def speedup(result: Result) -> float:
    """Over the faster peer. Infinite if no peer runs the case."""
    theirs = [seconds for name, seconds in result.seconds.items() if name in PEERS]
    return min(theirs) / result.seconds["plait"] if theirs else math.inf


def speedups(results: Sequence[Result]) -> list[float]:
    return [ratio for ratio in map(speedup, results) if math.isfinite(ratio)]


def capped_mean(ratios: Sequence[float]) -> float:
    return geometric_mean(min(ratio, CAP) for ratio in ratios)


def case_lines(results: Sequence[Result]) -> Iterator[str]:
    yield "Speedup  Plait, µs   ORT, µs    OV, µs  Roofline  Compile  Case"
    for result in sorted((it for it in results if it.seconds), key=speedup):
        ratio = f"{speedup(result):6.2f}x" if speedups([result]) else "no peer"
        times = (result.seconds.get(name) for name in ("plait", *PEERS))
        cells = "".join(f"{1e6 * seconds:10.1f}" if seconds else f"{'-':>10}" for seconds in times)
        share = result.roofline_seconds / result.seconds["plait"]
        figures = f"{ratio} {cells} {share:9.0%} {result.compile_seconds:6.2f} s"
        yield f"{figures}  {result.name}  {result.description}"


def summary_lines(results: Sequence[Result]) -> Iterator[str]:
    yield f"| Over the faster peer | Cases | Geometric mean | Least | Under {SLOW}x |"
    yield "| --- | ---: | ---: | ---: | ---: |"
    families = sorted({result.family for result in results})
    groups = {family: [it for it in results if it.family == family] for family in families}
    groups["**All in f32**"] = [it for it in results if it.dtype == "f32"]
    groups["**All**"] = list(results)
    for title, group in groups.items():
        if ratios := speedups(group):
            slow = sum(ratio < SLOW for ratio in ratios)
            figures = f"{len(ratios)} | {capped_mean(ratios):.2f}x | {min(ratios):.2f}x | {slow}"
            yield f"| {title} | {figures} |"


def fault_lines(results: Sequence[Result]) -> list[str]:
    return [f"{it.name}  {it.description}: {it.fault}" for it in results if it.fault]
