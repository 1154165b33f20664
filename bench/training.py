"""Times a training step of Plait's against PyTorch's, each in a process of its own.

A worker takes a network's name and a thread count. It prints the seconds of its first step, which
compiles, and its count of parameters. Then, for each line that it reads, it times one turn as
`timing.py` does and prints the median in seconds.
"""

import os
import statistics
import subprocess
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from prepare import torch_python

BENCH = Path(__file__).resolve().parent
STEPS = ("train-mlp", "train-cnn", "train-gpt")

# By default glibc gives large blocks back to the system, and PyTorch faults them in at every step.
RAISED_MALLOC_THRESHOLDS = {
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 31),
}


@dataclass(frozen=True)
class TrainingTiming:
    step: str
    threads: int
    compile_seconds: float
    milliseconds: dict[str, float]  # Medians, for "plait" and "pytorch".
    speedup: float  # PyTorch's time over Plait's.


class Worker:
    def __init__(
        self, stack: ExitStack, command: list[str | Path], environment: Mapping[str, str]
    ) -> None:
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, text=True, env={**os.environ, **environment}
        )
        self.process = stack.enter_context(process)
        self.first_step_seconds, self.parameters = self.answer()

    def answer(self) -> list[float]:
        assert self.process.stdout is not None
        line = self.process.stdout.readline()
        if not line:
            raise SystemExit(f"a worker stopped: {self.process.args!r}")
        return [float(word) for word in line.split()]

    def time_turn(self) -> float:
        print(file=self.process.stdin, flush=True)
        return self.answer()[0]


def time_training(step: str, threads: int, rounds: int) -> TrainingTiming:
    arguments = [step.removeprefix("train-"), str(threads)]
    native = BENCH.parent / "build" / "bench" / "train_step"
    script = BENCH / "train_step.py"
    with ExitStack() as stack:
        plait = Worker(stack, [native, *arguments], {})
        pytorch = Worker(stack, [torch_python(), script, *arguments], RAISED_MALLOC_THRESHOLDS)
        if plait.parameters != pytorch.parameters:
            counts = f"{plait.parameters:.0f} and {pytorch.parameters:.0f}"
            raise SystemExit(f"{step}: the two networks differ: they have {counts} parameters")
        turns = [(plait.time_turn(), pytorch.time_turn()) for _ in range(rounds)]
    ours, theirs = (1e3 * statistics.median(side) for side in zip(*turns, strict=True))
    milliseconds = {"plait": ours, "pytorch": theirs}
    return TrainingTiming(step, threads, plait.first_step_seconds, milliseconds, theirs / ours)
