"""How Plait shares cores: between callers, among too many threads, and on a machine with many."""

import json
import math
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from harness.contestants import feed_file, model_file
from harness.results import Row
from harness.settings import Settings
from harness.workers import (
    Command,
    Worker,
    medians,
    race,
    script,
    speedups,
    start_worker,
    take_turns,
)
from models.cases import Case

MANY_CORES = 32
TOO_MANY_THREADS = (4, 16)  # As multiples of the cores.

Launch = tuple[float, int]  # Its time on one core, and its tasks.


def start_callers(
    settings: Settings, case: Case, threads: int, cores: int
) -> AbstractContextManager[Worker]:
    arguments = (model_file(case), str(threads), feed_file(settings, case))
    environment = settings.plait_environment(settings.scratch / "cache")
    command = [*script("run_callers.py"), *arguments]
    return start_worker(command, cores, environment | {"OPENBLAS_NUM_THREADS": "1"})


def measure_callers(settings: Settings, case: Case) -> Iterator[Row]:
    cores = max(settings.threads)
    with start_callers(settings, case, cores, cores) as worker:
        ways = {way: partial(worker.time_turn, way) for way in ("together", "in turn")}
        turns = take_turns(ways, settings.seconds)
    yield Row("callers", case.title, cores, medians(turns), speedups(turns))


def measure_crowding(settings: Settings, case: Case) -> Iterator[Row]:
    cores = max(settings.threads)
    with ExitStack() as stack:
        workers = {
            f"{threads} threads": stack.enter_context(start_callers(settings, case, threads, cores))
            for threads in (cores * times for times in (1, *TOO_MANY_THREADS))
        }
        turns = race(workers, settings.seconds, "alone")
    yield Row("crowding", case.title, cores, medians(turns), speedups(turns))


def shares_of(launches: Sequence[Launch]) -> dict[str, float]:
    """Of the time on one core. "critical" is what many cores would leave, if all else were free."""
    total = sum(time for time, _ in launches)
    critical = sum(time * math.ceil(tasks / MANY_CORES) / max(tasks, 1) for time, tasks in launches)
    return {
        "serial": sum(time for time, tasks in launches if tasks == 1) / total,
        "short": sum(time for time, tasks in launches if tasks < MANY_CORES) / total,
        "critical": critical / total,
    }


def sizes_of(settings: Settings, case: Case) -> Mapping[str, int]:
    """The value of each of the model's symbols in the case's inputs."""
    graph = onnx.load(model_file(case), load_external_data=False).graph
    with np.load(feed_file(settings, case)) as feed:
        return {
            dimension.dim_param: extent
            for port in graph.input
            if port.name in feed
            for dimension, extent in zip(
                port.type.tensor_type.shape.dim, feed[port.name].shape, strict=False
            )
            if dimension.dim_param
        }


def measure_tasks(settings: Settings, case: Case) -> Iterator[Row]:
    """The kernels divide their work for many threads, and one core does it all."""
    with settings.folder() as folder:
        trace = Path(folder, "trace.json")
        dims = [f"--dim={name}={size}" for name, size in sizes_of(settings, case).items()]
        confine = ("taskset", "--cpu-list", str(min(os.sched_getaffinity(0))))
        bench: Command = (settings.build / "bin" / "plait", "bench", model_file(case), *dims)
        subprocess.run(
            [*confine, *bench, "--threads", str(MANY_CORES), "--profile", trace],
            env={**os.environ, **settings.plait_environment(folder), "PLAIT_EXACT_THREADS": "1"},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        events = json.loads(trace.read_text())["traceEvents"]
    launches = [(event["dur"], event["args"]["tasks"]) for event in events]
    yield Row("tasks", case.title, MANY_CORES, shares=shares_of(launches))
