"""Times the CPU on 1, 2, 4, ... threads: inference beside ONNX Runtime, training beside PyTorch.

`scripts/check_gpu.sh cpu` runs it. Like `gpu.py` it needs no network. Each cell is Plait's time in
milliseconds, and its speed over the peer's on as many threads.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnxruntime

from gpu_networks import NETWORKS, write_model
from harness.timing import time_turn
from harness.workers import medians, python_module, race, start_worker

BATCHES = (1, 16)
TURNS = 10

Seconds = tuple[float, float]  # Plait's, and the peer's.


def inference(build: Path, name: str, model: Path, batch: int, threads: int) -> Seconds:
    x = NETWORKS[name].make_input(batch)
    flags = ("--json", "--threads", str(threads), "--dim", *NETWORKS[name].dims_of(x))
    environment = {**os.environ, "PLAIT_CACHE_DIR": str(model.parent / "cache")}
    report = subprocess.check_output([build / "bin/plait", "bench", model, *flags], env=environment)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    call = partial(session.run, None, {"input": x.numpy()})
    theirs = statistics.median(time_turn(call) for _ in range(TURNS))
    return json.loads(report)["latency_ms"]["p50"] / 1e3, theirs


def training(build: Path, network: str, scratch: Path, threads: int) -> Seconds:
    arguments = (network, str(threads), scratch)
    cache = {"PLAIT_CACHE_DIR": scratch / "cache"}
    with (
        start_worker((build / "bench/train_step", *arguments), threads, cache) as ours,
        start_worker(
            (*python_module("training.pytorch_worker"), *arguments), threads, {}
        ) as theirs,
    ):
        seconds = medians(race({"plait": ours, "eager": theirs}, 1))
    return seconds["plait"], seconds["eager"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="has bin/plait and bench/train_step")
    build = parser.parse_args().build
    counts = [1 << power for power in range(len(os.sched_getaffinity(0)).bit_length())]

    def print_row(title: str, measure: Callable[[int], Seconds]) -> None:
        cells = (
            f"{1e3 * ours:.2f} ({theirs / ours:.2f}x)" for ours, theirs in map(measure, counts)
        )
        print(f"| {title} | {' | '.join(cells)} |", flush=True)

    print(
        f"| Threads | {' | '.join(map(str, counts))} |",
        "| --- " * (1 + len(counts)) + "|",
        sep="\n",
    )
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name in NETWORKS:
            model, _ = write_model(name, build, scratch / name)
            for batch in BATCHES:
                print_row(f"{name}, batch {batch}", partial(inference, build, name, model, batch))
        print_row("gpt training step", partial(training, build, "gpt", scratch))


if __name__ == "__main__":
    main()
