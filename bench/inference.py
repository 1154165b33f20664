"""Checks and times one model."""

import os
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from agreement import relative_error
from inputs import Runner
from models import Model
from runtimes import PEERS, REFERENCE, open_peers, open_plait
from timing import PAUSE_SECONDS, median_seconds


@dataclass(frozen=True)
class Check:
    file: str
    threads: int
    compile_seconds: float
    errors: list[float]  # One for each checked size.


@dataclass(frozen=True)
class Timing:
    file: str
    threads: int
    milliseconds: dict[str, float]  # Medians, for Plait and each peer.
    speedups: dict[str, float]  # Each peer's time over Plait's.


def compile_and_check(model: Model, path: Path, threads: int) -> tuple[Runner, Check]:
    """Compiles once, and compares that one session with the reference at each checked size."""
    time.sleep(PAUSE_SECONDS)
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["PLAIT_CACHE_DIR"] = empty_cache  # A cache hit is not a compilation.
        start = time.perf_counter()
        runner = open_plait(path, threads)
        compile_seconds = time.perf_counter() - start
        del os.environ["PLAIT_CACHE_DIR"]

    reference = PEERS[REFERENCE](path, threads)
    feeds = (model.inputs.make_plausible(size, reference) for size in model.inputs.checked_sizes)
    errors = [relative_error(runner(feed), reference(feed)) for feed in feeds]
    return runner, Check(path.name, threads, compile_seconds, errors)


def time_against_peers(
    model: Model, path: Path, threads: int, runner: Runner, rounds: int
) -> Timing:
    feed = model.inputs.make(model.inputs.timed_size)
    runners = {"plait": runner, **open_peers(path, threads)}
    seconds = median_seconds({name: partial(run, feed) for name, run in runners.items()}, rounds)
    return Timing(
        path.name,
        threads,
        milliseconds={name: 1e3 * median for name, median in seconds.items()},
        speedups={name: seconds[name] / seconds["plait"] for name in PEERS},
    )
