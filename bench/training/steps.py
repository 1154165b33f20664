"""Times Plait's training step, in f32 and with `fast`, against PyTorch's and JAX's.

All start from the same weights and go round the same batches, so their losses must agree.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.agreement import FAST_TOLERANCE
from harness.outcome import Outcome
from harness.results import Row
from harness.runtimes import FAST
from harness.settings import Settings
from harness.workers import Command, Worker, python_module, race, start_worker
from models.catalog import EXPORTERS
from prepare import prepare
from training.peers import start_peer
from training.workloads import FINE_TUNINGS, TITLES

# A large model's step takes seconds. The second loss shows whether the first update was right.
FEW_STEPS = "--steps=2"
# The most by which a loss with `fast` may differ from that step's in f32, as a share of it.
FAST_LOSS_TOLERANCE = 1e-2


@contextmanager
def prepared(settings: Settings, network: str, tokens: int | None = None) -> Iterator[str]:
    """A folder for the workers. A small network's data are written by Plait's."""
    with settings.folder() as folder:
        if tuning := FINE_TUNINGS.get(network):
            prepare([tuning.model], EXPORTERS[:1])
            replace(tuning, tokens=tokens or tuning.tokens).write_data(Path(folder))
        yield folder


def start_plait(
    settings: Settings, network: str, threads: int, folder: str, *flags: str
) -> AbstractContextManager[Worker]:
    native: Command = [settings.build / "bench" / "train_step"]
    program = python_module("training.plait_worker") if network in FINE_TUNINGS else native
    environment = settings.plait_environment(Path(folder, "cache")) | {"OPENBLAS_NUM_THREADS": "1"}
    return start_worker((*program, *flags, network, str(threads), folder), threads, environment)


def race_steps(settings: Settings, workers: dict[str, Worker], threads: int) -> Outcome:
    """The outputs are the first losses."""
    findings = {name: worker.findings for name, worker in workers.items()}
    losses = {name: [np.array(found["losses"])] for name, found in findings.items()}
    return Outcome(threads, race(workers, settings.seconds), losses, findings)


def measure_training(settings: Settings, network: str) -> Iterator[Row]:
    flags = [FEW_STEPS] if network in FINE_TUNINGS else []
    title, peers = TITLES[network], settings.trainers
    for threads in settings.threads:
        with prepared(settings, network) as folder, ExitStack() as stack:
            starts = {
                "plait": start_plait(settings, network, threads, folder, *flags),
                FAST: start_plait(settings, network, threads, folder, "--fast", *flags),
                **{peer: start_peer(peer, network, threads, folder, *flags) for peer in peers},
            }
            workers = {name: stack.enter_context(start) for name, start in starts.items()}
            outcome = race_steps(settings, workers, threads)
        yield outcome.among("plait", *peers).row("training", title, judge=peers[0])
        fast = outcome.among(FAST, "plait", *peers)
        yield fast.row("fast training", title, judge="plait", limit=FAST_TOLERANCE)


def measure_fast_loss(settings: Settings, network: str) -> Iterator[Row]:
    """Nothing is timed, and the losses are the same on any number of threads."""
    threads = max(settings.threads)

    def losses(*flags: str) -> list[float]:
        with start_plait(settings, network, threads, folder, "--steps=20", *flags) as worker:
            return list(worker.findings["losses"])

    with prepared(settings, network) as folder:
        fast, plain = losses("--fast"), losses()
    error = float(np.abs(np.divide(fast, plain) - 1).max())
    yield Row(
        "fast loss",
        TITLES[network],
        threads,
        losses={"first": plain[0], "plait": plain[-1], FAST: fast[-1]},
        errors={FAST: error},
        agrees=error <= FAST_LOSS_TOLERANCE,
    )
