"""The sweep as parts of the benchmark. Each run draws from a fresh seed."""

import sys
from collections.abc import Container, Iterator, Sequence

from harness.results import Row
from harness.settings import Settings
from sweep.cases import Filter, draw_cases, fresh_seed
from sweep.conditions import Conditions
from sweep.interfaces import INTERFACES
from sweep.pytorch import add_pytorch_gradients
from sweep.report import fault_lines, listing, summary_rows
from sweep.running import run_cases


class FaultError(Exception):
    """Plait has refused a case, or got it wrong."""


def measure(
    settings: Settings,
    name: str,
    wanted: Filter,
    interfaces: Sequence[str],
    tables: Container[str],
) -> Iterator[Row]:
    """The lines for single cases go to a file in the build."""
    seed, faults = fresh_seed(), []
    for threads in settings.threads:
        conditions = Conditions(settings.build, threads, interfaces=interfaces)
        results = list(run_cases(list(draw_cases(seed, wanted)), conditions))
        add_pytorch_gradients(results, conditions)
        path = settings.build / "bench" / f"{name}-{threads}.txt"
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n".join(listing(results)))
        print(f"{path} has the cases of seed {seed}", file=sys.stderr)
        yield from (row for row in summary_rows(results, threads) if row.part in tables)
        faults += fault_lines(results)
    if faults:
        raise FaultError("\n".join(faults))


def measure_sweep(settings: Settings) -> Iterator[Row]:
    return measure(settings, "sweep", Filter(), (), ["sweep"])


def measure_interfaces(settings: Settings) -> Iterator[Row]:
    """At the usual size alone: a case takes five more compilations."""
    tables = ["interfaces", "gradients"]
    return measure(settings, "interfaces", Filter(sizes=["usual"]), INTERFACES, tables)
