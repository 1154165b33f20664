"""The sweep's results: a line for each case, with the worst first, and rows that sum them up."""

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import geometric_mean

from harness.results import CAP, COSTLY, SLOW, Row
from harness.runtimes import PEERS
from sweep.contest import Result
from sweep.interfaces import GRADIENT, INTERFACES
from sweep.pytorch import PYTORCH

FORWARD = [interface for interface in INTERFACES if interface != GRADIENT]


def ratio(result: Result, ours: str, rivals: Sequence[str]) -> float:
    """The speed of `ours` over the fastest rival's. Infinite if either side is missing."""
    theirs = [result.seconds[name] for name in rivals if name in result.seconds]
    return min(theirs) / result.seconds[ours] if theirs and ours in result.seconds else math.inf


def speedup(result: Result) -> float:
    return ratio(result, "plait", PEERS)


def worst_interface(result: Result) -> float:
    return min(ratio(result, interface, ["plait"]) for interface in FORWARD)


def inverse_gradient_cost(result: Result) -> float:
    return ratio(result, GRADIENT, ["plait"])


def case_lines(
    results: Sequence[Result], head: str, figure: Callable[[Result], float], names: Sequence[str]
) -> Iterator[str]:
    """In the order of `figure`, which `head` names, with each contestant's microseconds."""
    yield f"{head:>8}" + "".join(f"{name:>12}" for name in names) + "  roofline   first  case"
    for result in sorted((it for it in results if it.seconds), key=figure):
        times = (result.seconds.get(name) for name in names)
        cells = [
            f"{figure(result):7.2f}x" if math.isfinite(figure(result)) else f"{'-':>8}",
            *(f"{1e6 * seconds:11.1f}" if seconds else f"{'-':>11}" for seconds in times),
            f"{result.roofline_seconds / result.seconds['plait']:9.0%}",
            f"{result.first_seconds:5.2f} s",
        ]
        yield f"{' '.join(cells)}  {result.name}  {result.description}"
    yield ""


def listing(results: Sequence[Result]) -> Iterator[str]:
    yield from case_lines(results, "peers", speedup, ("plait", *PEERS))
    if applied := [it for it in results if math.isfinite(worst_interface(it))]:
        yield from case_lines(applied, "session", worst_interface, ("plait", *FORWARD))
    if derived := [it for it in results if GRADIENT in it.seconds]:
        names = ("plait", GRADIENT, PYTORCH)
        yield from case_lines(derived, "forward", inverse_gradient_cost, names)


def summary(
    part: str, title: str, threads: int, ratios: Sequence[float], limit: float = SLOW
) -> Iterator[Row]:
    """No row if no ratio is finite."""
    if known := list(filter(math.isfinite, ratios)):
        speedups = {"mean": geometric_mean(min(it, CAP) for it in known), "least": min(known)}
        counts = {"cases": len(known), "slow": sum(it < limit for it in known)}
        yield Row(part, title, threads, speedups=speedups, counts=counts)


def summary_rows(results: Sequence[Result], threads: int) -> Iterator[Row]:
    families = sorted({result.family for result in results})
    groups = {family: [it for it in results if it.family == family] for family in families}
    groups["**All**"] = list(results)
    in_f32 = {"**All in f32**": [it for it in results if it.dtype == "f32"]}
    for title, group in (groups | in_f32).items():
        yield from summary("sweep", title, threads, list(map(speedup, group)))
    for title, group in groups.items():
        costs = list(map(inverse_gradient_cost, group))
        yield from summary("gradients", title, threads, costs, 1 / COSTLY)
    comparisons = {
        **{f"{name}, over the faster peer": (name, PEERS) for name in FORWARD},
        **{f"{name}, over a Python session": (name, ("plait",)) for name in FORWARD},
        "gradient, over PyTorch's": (GRADIENT, (PYTORCH,)),
    }
    for title, sides in comparisons.items():
        yield from summary("interfaces", title, threads, [ratio(it, *sides) for it in results])


def fault_lines(results: Sequence[Result]) -> list[str]:
    return [f"{it.name}  {it.description}: {fault}" for it in results for fault in it.faults]
