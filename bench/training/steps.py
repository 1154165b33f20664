"""Times a training step of Plait's against PyTorch's, eager and compiled, and JAX's.

All start from the weights and the batches that Plait's worker writes, so their losses must agree.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

import numpy as np

from harness import avx2
from harness.agreement import FAST_TOLERANCE
from harness.cache import cache_folder
from harness.outcome import Outcome
from harness.results import Row
from harness.runtimes import FAST
from harness.settings import Settings
from harness.workers import Command, Worker, race, script, start_worker
from prepare import torch_python

TITLES = {"mlp": "MLP", "cnn": "CNN", "gpt": "GPT"}
PEERS = {
    "eager": ("train_pytorch.py",),
    "torch.compile": ("train_pytorch.py", "--compile"),
    "jax": ("train_jax.py",),
}


def peer_environment(threads: int) -> dict[str, str | Path]:
    # conda-forge's torch.compile does not link this library, and without it gives up on vectors.
    sleef = torch_python().parent.parent / "lib" / "libsleef.so"
    kind = f"{threads}-avx2" if avx2.is_held() else str(threads)
    return {
        "LD_PRELOAD": sleef if sleef.exists() else "",
        # By default glibc gives large blocks back to the system, and each step faults them in.
        "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
        "MALLOC_TRIM_THRESHOLD_": str(1 << 31),
        # Its code depends on the count of threads, and its cache's key does not.
        "TORCHINDUCTOR_CACHE_DIR": cache_folder() / "torch-compile" / kind,
        # Otherwise it starts processes, which would run on through the others' turns.
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }


def start_plait(
    settings: Settings, network: str, threads: int, folder: str, *flags: str
) -> AbstractContextManager[Worker]:
    program = settings.build / "bench" / "train_step"
    command: Command = (program, *flags, network, str(threads), folder)
    return start_worker(command, threads, settings.plait_environment(Path(folder, "cache")))


def race_steps(settings: Settings, workers: dict[str, Worker], threads: int) -> Outcome:
    """The outputs are the first losses."""
    findings = {name: worker.findings for name, worker in workers.items()}
    losses = {name: [np.array(found["losses"])] for name, found in findings.items()}
    return Outcome(threads, race(workers, settings.seconds), losses, findings)


def measure_training(settings: Settings, network: str) -> Iterator[Row]:
    for threads in settings.threads:
        with settings.folder() as folder, ExitStack() as stack:
            plait = stack.enter_context(start_plait(settings, network, threads, folder))
            workers = {"plait": plait}
            for name, (file, *flags) in PEERS.items():
                command = (*script(file, torch_python()), network, str(threads), folder, *flags)
                worker = start_worker(command, threads, peer_environment(threads))
                workers[name] = stack.enter_context(worker)
            outcome = race_steps(settings, workers, threads)
        yield outcome.row("training", TITLES[network], judge="eager")


def measure_fast_training(settings: Settings, network: str) -> Iterator[Row]:
    """Plait's step with the option `fast`, against its own in f32."""
    for threads in settings.threads:
        with (
            settings.folder() as folder,
            start_plait(settings, network, threads, folder, "--fast") as fast,
            start_plait(settings, network, threads, folder) as plain,
        ):
            outcome = race_steps(settings, {FAST: fast, "plait": plain}, threads)
        yield outcome.row("fast training", TITLES[network], judge="plait", limit=FAST_TOLERANCE)
