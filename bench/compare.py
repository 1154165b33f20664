"""Measures Plait beside its peers, and prints Markdown tables of what this run measured.

Each result is also merged into a JSON file, from which a chart is drawn. Exits with status 1 if any
outputs disagree, or any measurement fails.
"""

import argparse
import importlib.metadata
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from harness import avx2, processor
from harness.cache import cache_folder
from harness.chart import as_chart
from harness.report import as_tables
from harness.results import Results, Row, load, save
from harness.runtimes import PEERS, openvino_precision
from harness.settings import Settings
from harness.workers import BUILD
from models import gguf
from parts import PARTS, Measurement
from prepare import framework_versions
from sweep.parts import FaultError
from training.peers import TRAINERS

MODEL_NAMES = list(dict.fromkeys(name for part in PARTS.values() for name in part))
PARTS_HELP = "default: all; with none, it prints all that the JSON file holds"
TRAINERS_HELP = "the peers of a training step (default: all)"
QUICK = {
    "parts": ["suite"],
    "models": ["resnet18", "minilm-16", "lstm"],
    "threads": [1],
    "seconds": 0.3,
}


def parse_arguments(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="*", choices=PARTS, default=list(PARTS), help=PARTS_HELP)
    add("--models", nargs="+", choices=MODEL_NAMES, default=MODEL_NAMES, help="default: all")
    add("--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2")
    add("--seconds", type=float, default=1.5, help="of turns for each contestant (default: 1.5)")
    add("--trainers", nargs="+", choices=TRAINERS, default=list(TRAINERS), help=TRAINERS_HELP)
    add("--quick", action="store_true", help="by default, three models of the suite on one thread")
    add("--avx2", action="store_true", help="hold Plait and all its peers to AVX2")
    add("--build", type=Path, default=BUILD, help="the build of Plait to measure (default: build)")
    add("--results", type=Path, help="the JSON file (default: BUILD/bench/results[-avx2].json)")
    add("--chart", type=Path, help="the SVG file (default: beside the JSON file)")
    if parser.parse_args(words).quick:
        parser.set_defaults(**QUICK)
    arguments = parser.parse_args(words)
    if min(arguments.threads) < 1 or not arguments.seconds >= 0:
        parser.error("--threads must be at least 1, and --seconds at least 0")
    if arguments.parts and not any(chosen(arguments)):
        parser.error("none of these parts has any of these models")
    name = "results-avx2.json" if arguments.avx2 else "results.json"
    arguments.results = arguments.results or arguments.build / "bench" / name
    arguments.chart = arguments.chart or arguments.results.with_suffix(".svg")
    return arguments


def chosen(arguments: argparse.Namespace) -> Iterator[tuple[str, Measurement]]:
    given = set()
    for part in arguments.parts:
        for model, measurement in PARTS[part].items():
            if model in arguments.models and measurement not in given:
                given.add(measurement)
                yield f"{part}: {model}", measurement


def setup() -> dict[str, str]:
    versions = {peer: importlib.metadata.version(peer) for peer in PEERS} | framework_versions()
    versions["openvino"] += f" ({openvino_precision()} by default)"
    return {"processor": processor.description(), **versions, gguf.PACKAGE: gguf.VERSION}


def measure(arguments: argparse.Namespace, record: Callable[[Row], None]) -> list[str]:
    """Goes on after a fault, and gives the list of them."""
    faults = []
    start = time.perf_counter()
    with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
        build = arguments.build.resolve()
        settings = Settings(
            build, Path(scratch), arguments.threads, arguments.seconds, arguments.trainers
        )
        for name, measurement in chosen(arguments):
            print(f"[{time.perf_counter() - start:4.0f} s] {name}", file=sys.stderr)
            try:
                for row in measurement(settings):
                    record(row)
                    if not row.agrees:
                        where = f"in the table '{row.part}' with --threads {row.threads}"
                        faults.append(f"{name}: outputs disagree {where}")
            except subprocess.CalledProcessError as error:
                faults.append(f"{name}: {error} {error.stderr or ''}")
            except FaultError as error:
                faults.append(f"{name}: {error}")
    return faults


def main() -> None:
    arguments = parse_arguments(sys.argv[1:])
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the scratch files go.
    if arguments.avx2:
        avx2.hold()
    stored, fresh = load(arguments.results), Results()

    def record(row: Row) -> None:
        for results in (stored, fresh):
            results.add(row)
            results.setup |= setup()
        save(stored, arguments.results)

    faults = measure(arguments, record)
    print(as_tables(fresh if arguments.parts else stored))
    if stored.of("suite"):
        arguments.chart.write_text(as_chart(stored))
    if faults:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main()
