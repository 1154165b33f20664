"""Times `plait train` on two ranks against one, each with one thread and the same batches."""

import json
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from harness.outcome import Outcome, Outputs
from harness.results import Row
from harness.settings import Settings
from harness.workers import take_turns
from models import fashion_cnn

MPIRUN = Path(__file__).resolve().parents[2] / "scripts" / "mpirun_here.sh"
BATCHES = (64, 256)
STEPS = 60
CHECKED_STEPS = 20
# Each turn starts a job and compiles, so a contest takes this many times as long as others.
SLOWER = 6


def measure_ranks(settings: Settings, batch: int) -> Iterator[Row]:
    with settings.folder() as name:
        folder = Path(name)
        fashion_cnn.write_model(folder / "cnn.onnx")
        fashion_cnn.write_data(folder / "data.npz", STEPS * batch)
        losses: dict[str, Outputs] = {}

        def train(contestant: str, ranks: int) -> float:
            """The mean of the steps after the first, which compiles."""
            job = [MPIRUN, "-n", ranks, "--bind-to", "core", settings.build / "bin" / "plait"]
            files = ["cnn.onnx", "--data", "data.npz", "-o", "out.onnx", "--log", "log"]
            flags = ["--label", "labels", "--optimizer", "adamw", "--batch", batch, "--threads", 1]
            command = list(map(str, [*job, "train", *files, *flags]))
            subprocess.run(command, cwd=folder, capture_output=True, check=True)
            log = [json.loads(line) for line in (folder / "log").read_text().splitlines()]
            losses[contestant] = [np.array([line["loss"] for line in log[:CHECKED_STEPS]])]
            return statistics.mean(float(line["ms"]) for line in log[1:]) / 1e3

        contestants = {"two": lambda: train("two", 2), "one": lambda: train("one", 1)}
        turns = take_turns(contestants, SLOWER * settings.seconds)
    yield Outcome(1, turns, losses).row("ranks", f"CNN, batch {batch}", judge="one")
