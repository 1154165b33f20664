"""Times this build of Plait against another, in alternating turns, on the benchmark's cases.

The other build is a folder like `build`, with bin/, python/ and bench/train_step.
"""

import argparse
import re
import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import onnx

from harness.contestants import Contestant, converted, enter, save_feed, started
from harness.settings import Settings
from harness.workers import BUILD, Worker, medians, race, speedups, start_worker
from inference import attention, small_call
from inference.suite import LARGE_BATCH
from models.cases import CORE, NARROW_DECODING, QUANTIZED, SUITE, Case
from models.inputs import noise
from training.workloads import SMALL_NETWORKS

Start = Callable[[Settings, int], AbstractContextManager[Worker]]


@contextmanager
def model(case: Case, settings: Settings, threads: int) -> Iterator[Worker]:
    with started(settings, enter(settings, "plait", case), threads) as (worker, _):
        yield worker


@contextmanager
def narrow_model(settings: Settings, threads: int) -> Iterator[Worker]:
    with converted(settings, NARROW_DECODING, "--weights", "int8") as path:
        contestant = replace(enter(settings, "plait", NARROW_DECODING), model=path)
        with started(settings, contestant, threads) as (worker, _):
            yield worker


@contextmanager
def attention_layer(length: int, settings: Settings, threads: int) -> Iterator[Worker]:
    with settings.folder() as folder:
        path = attention.write_model(Path(folder, "model.onnx"))
        feed = save_feed(Path(folder, "feed.npz"), attention.padded_tokens(length))
        with started(settings, Contestant("plait", path, feed), threads) as (worker, _):
            yield worker


@contextmanager
def perceptron(settings: Settings, threads: int) -> Iterator[Worker]:
    with settings.folder() as folder:
        onnx.save(small_call.perceptron(), path := Path(folder, "model.onnx"))
        feed = save_feed(Path(folder, "feed.npz"), {"x": noise(1, small_call.WIDTHS[0])})
        with started(settings, Contestant("plait", path, feed), threads) as (worker, _):
            yield worker


@contextmanager
def training_step(network: str, settings: Settings, threads: int) -> Iterator[Worker]:
    command = (settings.build / "bench" / "train_step", network, str(threads))
    with (
        settings.folder() as cache,
        start_worker(command, threads, settings.plait_environment(cache)) as worker,
    ):
        yield worker


ROWS: dict[str, Start] = {
    **{case.name: partial(model, case) for case in (*SUITE, *QUANTIZED)},
    NARROW_DECODING.name: narrow_model,
    **{f"train-{network}": partial(training_step, network) for network in SMALL_NETWORKS},
    "small-call": perceptron,
    **{f"attention-{length}": partial(attention_layer, length) for length in attention.LENGTHS},
    **{f"batch-{case.name}": partial(model, case.at_batch(LARGE_BATCH)) for case in CORE},
}


def compare(name: str, builds: dict[str, Settings], threads: int) -> float:
    """Prints a row, and gives this build's speed over the other's."""
    with ExitStack() as stack:
        workers = {key: stack.enter_context(ROWS[name](it, threads)) for key, it in builds.items()}
        turns = race(workers, builds["this"].seconds)
    times = " | ".join(f"{1e3 * seconds:.4g}" for seconds in medians(turns).values())
    speedup = speedups(turns)["other"]
    print(f"| {name} | {threads} | {times} | {speedup:.3f}x |", flush=True)
    return speedup


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--rows", default="", help="a regular expression for their names")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2")
    parser.add_argument("--seconds", type=float, default=1.5, help="of turns for each build")
    arguments = parser.parse_args()

    print("| | Threads | This, ms | The other, ms | Over the other |", "| --- " * 5 + "|", sep="\n")
    with tempfile.TemporaryDirectory() as scratch:
        this = Settings(BUILD, Path(scratch), arguments.threads, arguments.seconds)
        builds = {"this": this, "other": replace(this, build=arguments.other.resolve())}
        ratios = [
            compare(name, builds, threads)
            for name in ROWS
            if re.search(arguments.rows, name)
            for threads in arguments.threads
        ]
    print(f"| Geometric mean | | | | {statistics.geometric_mean(ratios):.3f}x |")


if __name__ == "__main__":
    main()
