"""Starts runtimes on models' files, and collects their outputs and their times."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from harness.outcome import Outcome, Outputs
from harness.runtimes import open_reference
from harness.settings import Settings
from harness.workers import Worker, race, script, start_worker
from models.cases import Case
from models.catalog import EXPORTERS
from models.inputs import Feed, Runner
from prepare import prepare


@dataclass(frozen=True)
class Contestant:
    runtime: str
    model: Path
    feed: Path
    decodes: bool = False


def model_file(case: Case) -> Path:
    prepare([case.model], EXPORTERS[:1])
    return case.model.path()


def save_feed(path: Path, feed: Feed) -> Path:
    np.savez(path, allow_pickle=False, **feed)
    return path


def feed_file(settings: Settings, case: Case) -> Path:
    """Made once for a run, as a past takes a session of the model."""

    @cache
    def reference() -> Runner:
        return open_reference(model_file(case), 1)

    path = settings.scratch / "-".join([case.model.name, *map(str, case.size.values()), "feed.npz"])
    if not path.exists():
        save_feed(path, case.model.inputs.make_plausible(case.size, lambda feed: reference()(feed)))
    return path


def enter(settings: Settings, runtime: str, case: Case) -> Contestant:
    return Contestant(runtime, model_file(case), feed_file(settings, case), case.decodes)


@contextmanager
def converted(settings: Settings, case: Case, *flags: str) -> Iterator[Path]:
    """The model's file after `plait convert`."""
    with settings.folder() as folder:
        path = Path(folder, "model.plait")
        plait = settings.build / "bin" / "plait"
        subprocess.run(
            [plait, "convert", model_file(case), "-o", path, *flags],
            env={**os.environ, **settings.plait_environment(folder)},
            stdout=sys.stderr,
            check=True,
        )
        yield path


def start(
    settings: Settings, contestant: Contestant, threads: int, cache: str | Path, *flags: str | Path
) -> AbstractContextManager[Worker]:
    arguments = (contestant.runtime, contestant.model, str(threads), contestant.feed)
    command = [*script("run_model.py"), *arguments, *flags]
    if contestant.decodes:
        command.append("--decode")
    # NumPy's own threads would spin for a while after it is imported.
    environment = settings.plait_environment(cache) | {"OPENBLAS_NUM_THREADS": "1"}
    # The bits are compared on more threads than a small machine has cores.
    return start_worker(command, threads, environment | {"PLAIT_EXACT_THREADS": "1"})


@contextmanager
def started(
    settings: Settings, contestant: Contestant, threads: int
) -> Iterator[tuple[Worker, Outputs]]:
    """A worker that has begun with an empty cache, and its first outputs."""
    with settings.folder() as folder:
        file = Path(folder, "outputs.npz")
        with start(settings, contestant, threads, Path(folder, "cache"), "--outputs", file) as it:
            with np.load(file) as archive:
                outputs = list(archive.values())
            file.unlink()
            yield it, outputs


def outputs_of(settings: Settings, contestant: Contestant, threads: int) -> Outputs:
    with started(settings, contestant, threads) as (_, outputs):
        return outputs


def contest(
    settings: Settings, contestants: Mapping[str, Contestant], threads: int, **others: Worker
) -> Outcome:
    workers, outputs = {}, {}
    with ExitStack() as stack:
        for name, contestant in contestants.items():
            workers[name], outputs[name] = stack.enter_context(
                started(settings, contestant, threads)
            )
        turns = race(workers | others, settings.seconds)
    findings = {name: worker.findings for name, worker in workers.items()}
    return Outcome(threads, turns, outputs, findings)
