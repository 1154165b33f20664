"""What fine-tuning a large model costs besides its steps' time: its memory, and its start."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness.results import Row
from harness.settings import Settings
from harness.workers import medians, take_turns
from training.peers import RETURN_MEMORY, start_peer
from training.steps import FEW_STEPS, prepared, race_steps, start_plait
from training.workloads import TITLES

LORA = "lora"
LENGTHS = (1024, 2048, 4096, 8192)
MEMORY_MIB = 1100


def measure_memory(settings: Settings) -> Iterator[Row]:
    """Plait as it is and with `--memory`, against PyTorch with PEFT and gradient checkpointing.

    PyTorch's time and its memory each come from the allocator that is best for it.
    """
    threads = max(settings.threads)
    with prepared(settings, LORA) as folder:
        place = (LORA, threads, folder, FEW_STEPS)
        with (
            start_plait(settings, *place, f"--memory={MEMORY_MIB}") as limited,
            start_plait(settings, *place) as plain,
            start_peer("eager", *place, "--checkpoints") as peer,
            start_peer("eager", *place, "--checkpoints", allocator=RETURN_MEMORY) as lean,
        ):
            peer.findings["megabytes"] = lean.findings["megabytes"]
            workers = {"limited": limited, "plait": plain, "checkpointed": peer}
            outcome = race_steps(settings, workers, threads)
    for name, title in (("plait", "By default"), ("limited", f"--memory {MEMORY_MIB}")):
        pair = outcome.renamed({"plait": name, "checkpointed": "checkpointed"})
        yield pair.row("lora memory", title, judge="checkpointed")


def measure_length(settings: Settings, tokens: int) -> Iterator[Row]:
    threads = max(settings.threads)
    with (
        prepared(settings, LORA, tokens) as folder,
        start_plait(settings, LORA, threads, folder, "--steps=1") as worker,
    ):
        megabytes = {"plait": worker.findings["megabytes"]}
    yield Row("lora length", f"{tokens:,} tokens", threads, megabytes=megabytes)


def measure_start(settings: Settings, network: str) -> Iterator[Row]:
    """From the file to the end of the first step, in fresh processes."""
    threads = max(settings.threads)

    def first_step(is_cold: bool) -> float:
        if is_cold:
            shutil.rmtree(Path(folder, "cache"), ignore_errors=True)
        with start_plait(settings, network, threads, folder, "--steps=1") as worker:
            return float(worker.findings["seconds"])

    with prepared(settings, network) as folder:
        contestants = {"cold": partial(first_step, True), "cached": partial(first_step, False)}
        turns = take_turns(contestants, settings.seconds)
    yield Row("first step", TITLES[network], threads, medians(turns))
