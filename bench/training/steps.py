"""Times a training step of Plait's against PyTorch's, eager and compiled, and JAX's.

All start from the weights and the batches that Plait's worker writes, so their losses must agree.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from harness.cache import cache_folder
from harness.outcome import Outcome
from harness.results import Row
from harness.settings import Settings
from harness.workers import race, script, start_worker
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
    return {
        "LD_PRELOAD": sleef if sleef.exists() else "",
        # By default glibc gives large blocks back to the system, and each step faults them in.
        "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
        "MALLOC_TRIM_THRESHOLD_": str(1 << 31),
        # Its code depends on the count of threads, and its cache's key does not.
        "TORCHINDUCTOR_CACHE_DIR": cache_folder() / "torch-compile" / str(threads),
        # Otherwise it starts processes, which would run on through the others' turns.
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }


def measure_training(settings: Settings, network: str) -> Iterator[Row]:
    for threads in settings.threads:
        with settings.folder() as folder, ExitStack() as stack:
            arguments = (network, str(threads), folder)
            native = (settings.build / "bench" / "train_step", *arguments)
            environment = settings.plait_environment(Path(folder, "cache"))
            workers = {"plait": stack.enter_context(start_worker(native, threads, environment))}
            for name, (file, *flags) in PEERS.items():
                command = (*script(file, torch_python()), *arguments, *flags)
                worker = start_worker(command, threads, peer_environment(threads))
                workers[name] = stack.enter_context(worker)
            turns = race(workers, settings.seconds)
        findings = {name: worker.findings for name, worker in workers.items()}
        losses = {name: [np.array(found["losses"])] for name, found in findings.items()}
        outcome = Outcome(threads, turns, losses, findings)
        yield outcome.row("training", TITLES[network], judge="eager")
