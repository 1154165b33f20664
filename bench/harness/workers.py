"""Runs contestants in processes of their own, which take turns on a machine whose speed drifts.

All but the one whose turn it is are stopped, so no runtime's spinning threads can slow another.
`timing.py` says what a worker reads and prints.
"""

import json
import os
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from harness import avx2

Command = Sequence[str | Path]
Turns = dict[str, list[float]]  # For each contestant, the seconds of a call in each round.

BENCH = Path(__file__).resolve().parents[1]
BUILD = BENCH.parent / os.environ.get("PLAIT_BUILD", "build")

# Enough for a median to drop a disturbed round.
FEWEST_ROUNDS = 3


class Worker:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.findings: dict[str, Any] = self.answer()

    def answer(self) -> Any:
        """Reads one, and stops the process."""
        assert self.process.stdout is not None
        line = self.process.stdout.readline()
        if not line:
            raise subprocess.CalledProcessError(self.process.wait(), self.process.args)
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(line)

    def time_turn(self, request: str = "") -> float:
        self.process.send_signal(signal.SIGCONT)
        print(request, file=self.process.stdin, flush=True)
        return float(self.answer())


def processors(count: int) -> list[int]:
    """Up to `count` of ours, on separate cores while there are any."""
    seen: Counter[str] = Counter()
    ranks = {}
    for processor in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{processor}/topology/thread_siblings_list")
        core = siblings.read_text() if siblings.exists() else str(processor)
        ranks[processor] = seen[core]
        seen[core] += 1
    return sorted(ranks, key=ranks.__getitem__)[:count]


@contextmanager
def start_worker(
    command: Command, threads: int, environment: Mapping[str, str | Path]
) -> Iterator[Worker]:
    """Confines it to `threads` processors, which also limits a runtime that has no such setting."""
    confine = ("taskset", "--cpu-list", ",".join(map(str, processors(threads))))
    hold = avx2.launcher(environment.get("LD_PRELOAD", ""))
    with subprocess.Popen(
        [*confine, *hold, *map(str, command)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, **environment},
    ) as process:
        try:
            yield Worker(process)
        except BaseException:
            process.kill()
            raise
        finally:
            process.send_signal(signal.SIGCONT)


def script(name: str, python: str | Path = sys.executable) -> Command:
    """Runs one of the programs at the top of `bench`."""
    return [python, BENCH / name]


def python_module(name: str, python: str | Path = sys.executable) -> Command:
    """Runs a program in a folder, such as "training.jax_worker". Paths must be absolute."""
    return ["env", "--chdir", BENCH, python, "-m", name]


def take_turns(contestants: Mapping[str, Callable[[], float]], seconds: float) -> Turns:
    """Rounds, for about `seconds` for each contestant. Every other round goes backward."""
    turns: Turns = {name: [] for name in contestants}
    order, rounds = list(contestants), 0
    end = time.perf_counter() + seconds * len(contestants)
    while rounds < FEWEST_ROUNDS or time.perf_counter() < end:
        for name in order:
            turns[name].append(contestants[name]())
        order.reverse()
        rounds += 1
    return turns


def race(workers: Mapping[str, Worker], seconds: float, request: str = "") -> Turns:
    turns = {name: partial(worker.time_turn, request) for name, worker in workers.items()}
    return take_turns(turns, seconds)


def medians(turns: Turns) -> dict[str, float]:
    return {name: statistics.median(values) for name, values in turns.items()}


def speedups(turns: Turns) -> dict[str, float]:
    """The first contestant's over each other. Ratios are taken within a round, so drift cancels."""
    first, *others = turns
    return {
        name: statistics.median(b / a for a, b in zip(turns[first], turns[name], strict=True))
        for name in others
    }
