"""Checks and times Plait on a GPU beside PyTorch, eager and compiled, all in f32.

`scripts/check_gpu.sh` runs it. It needs PyTorch and NumPy, and no network. A call includes the
copies of its input and its output. Exits with status 1 if any outputs disagree.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from gpu_networks import GPU_NETWORKS, strict_f32_device, write_model
from harness.agreement import TOLERANCE, relative_error
from harness.timing import time_turn
from harness.workers import medians, python_module, race, start_worker

TURNS = 10
HOST_THREADS = 4
PEERS = {"eager": (), "torch.compile": ("--compile",)}


@dataclass(frozen=True)
class Figures:
    title: str
    seconds: dict[str, float]  # A peer that could not run has none.
    error: float

    def __str__(self) -> str:
        ours = self.seconds["plait"]
        cells = [f"{self.seconds[p] / ours:.2f}x" if p in self.seconds else "failed" for p in PEERS]
        error = f"{self.error:.1e}" + ("" if self.error <= TOLERANCE else " WRONG")
        return f"| {self.title} | {1e3 * ours:.3f} | {' | '.join(cells)} | {error} |"


class Bench:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.build: Path = arguments.build
        self.device: str = arguments.device
        self.peer_device = strict_f32_device("cuda" if torch.cuda.is_available() else "cpu")
        self.scratch = scratch

    def plait(self, *words: object) -> str:
        command = [str(self.build / "bin" / "plait"), *map(str, words), "--no-cache"]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout

    def outputs(self, model: Path, x: torch.Tensor, device: str) -> list[NDArray[Any]]:
        feed, result = self.scratch / "feed.npz", self.scratch / "result.npz"
        np.savez(feed, input=x.numpy())
        self.plait("run", model, "-i", feed, "-o", result, "--device", device)
        return list(np.load(result).values())

    def peer_seconds(self, module: Any, x: torch.Tensor) -> Iterator[tuple[str, float]]:
        for name, flags in PEERS.items():
            peer = torch.compile(module, dynamic=False) if flags else module

            def call(peer: Any = peer) -> torch.Tensor:
                return peer(x.to(self.peer_device)).cpu()

            try:
                call()
            except Exception as error:  # It needs compilers that the machine may lack.
                print(f"{name} has failed: {error}", file=sys.stderr)
                continue
            yield name, statistics.median(time_turn(call) for _ in range(TURNS))

    @torch.no_grad()  # type: ignore[untyped-decorator, unused-ignore]
    def inference(self, name: str, batches: list[int]) -> list[Figures]:
        network = GPU_NETWORKS[name]
        model, module = write_model(name, self.build, self.scratch / name)
        module.to(self.peer_device)

        rows = []
        for batch in batches:
            x = network.make_input(batch)
            ours = self.outputs(model, x, self.device)
            judges = [[module(x.to(self.peer_device)).cpu().numpy()]]
            if batch == 1:
                judges.append(self.outputs(model, x, "reference"))
            dims = network.dims_of(x)
            report = self.plait("bench", model, "--json", "--device", self.device, "--dim", *dims)
            seconds = {"plait": json.loads(report)["latency_ms"]["p50"] / 1e3}
            seconds.update(self.peer_seconds(module, x))
            error = max(relative_error(ours, judge) for judge in judges)
            rows.append(Figures(f"{name}, batch {batch}", seconds, error))
        return rows

    def training(self, network: str) -> Figures:
        arguments = (network, str(HOST_THREADS), self.scratch)
        with ExitStack() as stack:
            native = (self.build / "bench" / "train_step", *arguments, self.device)
            cache = {"PLAIT_CACHE_DIR": self.scratch / "cache"}
            workers = {"plait": stack.enter_context(start_worker(native, HOST_THREADS, cache))}
            for name, flags in PEERS.items():
                peer = (
                    *python_module("training.pytorch_worker"),
                    *arguments,
                    "--device",
                    self.peer_device.type,
                )
                try:
                    worker = start_worker((*peer, *flags), HOST_THREADS, {})
                    workers[name] = stack.enter_context(worker)
                except subprocess.CalledProcessError:
                    if not flags:
                        raise
            seconds = medians(race(workers, 1))
        ours, theirs = ([np.array(workers[n].findings["losses"])] for n in ("plait", "eager"))
        return Figures(f"{network} training step", seconds, relative_error(ours, theirs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="has bin/plait and bench/train_step")
    parser.add_argument("device", choices=("cuda", "opencl"))
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32], help="default: 1 32")
    arguments = parser.parse_args()

    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments, Path(scratch))
        print(f"Plait on {bench.device}; PyTorch {torch.__version__} on {bench.peer_device}\n")
        print(
            "| | Plait, ms | Over eager | Over torch.compile | Error |",
            "| --- " * 5 + "|",
            sep="\n",
        )
        for name in GPU_NETWORKS:
            for row in bench.inference(name, arguments.batches):
                print(row, flush=True)
                rows.append(row)
        rows.append(bench.training("gpt"))
        print(rows[-1])
    if not all(row.error <= TOLERANCE for row in rows):
        raise SystemExit("outputs disagree")


if __name__ == "__main__":
    main()
