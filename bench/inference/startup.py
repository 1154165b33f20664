"""The time from a model's file to its first result, and the peak memory, in fresh processes."""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness.contestants import enter, start
from harness.results import Row
from harness.runtimes import REFERENCE
from harness.settings import Settings
from harness.workers import Turns, medians, take_turns
from models.cases import Case

# "cold" empties Plait's cache, and so leaves it filled for "cached".
RUNTIMES = {"cold": "plait", "cached": "plait", REFERENCE: REFERENCE}


def measure_startup(settings: Settings, case: Case) -> Iterator[Row]:
    for threads in settings.threads:
        yield startup_row(settings, case, threads)


def startup_row(settings: Settings, case: Case, threads: int) -> Row:
    megabytes: Turns = defaultdict(list)

    def first_result(name: str, cache: Path) -> float:
        if name == "cold" and cache.exists():
            shutil.rmtree(cache)
        contestant = enter(settings, RUNTIMES[name], case)
        with start(settings, contestant, threads, cache) as worker:
            megabytes[name].append(worker.findings["megabytes"])
            return float(worker.findings["seconds"])

    with settings.folder() as folder:
        contestants = {
            name: partial(first_result, name, Path(folder, "cache")) for name in RUNTIMES
        }
        turns = take_turns(contestants, settings.seconds / len(contestants))
    return Row("startup", case.title, threads, medians(turns), megabytes=medians(megabytes))
