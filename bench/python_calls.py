"""What tensors cost from Python: jitted calls beside JAX's, and lazy ops beside NumPy's."""

import argparse
import importlib
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from harness.timing import Call, serve_requests
from harness.workers import BUILD, medians, race, script, speedups, start_worker
from prepare import torch_python

RANDOM = np.random.default_rng(0)
SIZES = (10**5, 10**6, 10**7)


def noise(*shape: int) -> Any:
    return RANDOM.random(shape, np.float32)


def perceptron(xp: Any, layers: Any, x: Any) -> Any:
    for layer in layers:
        x = xp.tanh(x @ layer["weight"] + layer["bias"])
    return x


# A function of a namespace and of trees, and what makes those.
JITTED: dict[str, tuple[Callable[..., Any], Callable[[Callable[..., Any]], list[Any]]]] = {
    "`2 * x + 1`, 16 elements": (lambda _, x: 2 * x + 1, lambda new: [new(16)]),
    "An MLP of three layers of 32": (
        perceptron,
        lambda new: [[{"weight": new(32, 32), "bias": new(32)} for _ in range(3)], new(1, 32)],
    ),
    "A dict of 100 tensors in, and out": (
        lambda _, tree: {name: x + 1 for name, x in tree.items()},
        lambda new: [{f"weight{i}": new(16) for i in range(100)}],
    ),
}
LAZY: dict[str, Callable[[Any, Any, Any], Any]] = {
    "`x + y`": lambda _, x, y: x + y,
    "`2 * x + 1`": lambda _, x, y: 2 * x + 1,
    "`exp(x)`": lambda xp, x, y: xp.exp(x),
    "`sum(x)`": lambda xp, x, y: xp.sum(x),
    "`x > y`": lambda _, x, y: x > y,
    "`x + y` in int8": lambda _, x, y: x + y,
}


def jitted_call(library: str, name: str) -> Call:
    """A call, until its result is ready."""
    xp = importlib.import_module("plait" if library == "plait" else "jax.numpy")
    transforms = importlib.import_module(library)
    f, make = JITTED[name]
    jitted = transforms.jit(lambda *trees: f(xp, *trees))
    trees = make(lambda *shape: xp.asarray(noise(*shape)))
    first = jitted(*trees)
    if library == "plait":
        return lambda: jitted(*trees)
    if isinstance(first, dict):
        return lambda: next(iter(jitted(*trees).values())).block_until_ready()
    return lambda: jitted(*trees).block_until_ready()


def lazy_call(library: str, name: str, size: int) -> Call:
    """The op, and a read of its result as a NumPy array."""
    xp = importlib.import_module(library)
    dtype = np.int8 if name.endswith("int8") else np.float32
    f, (x, y) = LAZY[name], (xp.asarray((10 * noise(size)).astype(dtype)) for _ in range(2))
    np.asarray(f(xp, x, y))
    return lambda: np.asarray(f(xp, x, y))


def work(library: str) -> None:
    calls: dict[str, Call] = {}

    def start_turn(request: str) -> Call:
        if request not in calls:
            calls.clear()
            name, _, size = request.partition(" of size ")
            calls[request] = (
                lazy_call(library, name, int(size)) if size else jitted_call(library, name)
            )
        return calls[request]

    serve_requests({}, start_turn)


def compare(peer: str, requests: dict[str, str], threads: int, seconds: float) -> None:
    """Prints a table, with a row for each title of `requests`."""
    pythons = {
        "plait": sys.executable,
        peer.lower(): torch_python() if peer == "JAX" else sys.executable,
    }
    print(f"\n| Threads: {threads} | Plait, µs | {peer}, µs | Over {peer} |")
    print("| --- | ---: | ---: | ---: |")
    with ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory())
        settings = {"PYTHONPATH": str(BUILD / "python"), "PLAIT_CACHE_DIR": cache}
        workers = {}
        for library, python in pythons.items():
            command = [*script("python_calls.py", python), "--worker", library]
            workers[library] = stack.enter_context(start_worker(command, threads, settings))
        for title, request in requests.items():
            turns = race(workers, seconds, request)
            ours, theirs = (1e6 * each for each in medians(turns).values())
            (ratio,) = speedups(turns).values()
            print(f"| {title} | {ours:,.1f} | {theirs:,.1f} | {ratio:.2f}x |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=["jit", "lazy"], default=["jit", "lazy"])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each side of each row")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        work(arguments.worker)
        return
    if "jit" in arguments.parts:
        compare("JAX", {name: name for name in JITTED}, arguments.threads, arguments.seconds)
    if "lazy" in arguments.parts:
        rows = {f"{name}, {size:,}": f"{name} of size {size}" for size in SIZES for name in LAZY}
        compare("NumPy", rows, arguments.threads, arguments.seconds)


if __name__ == "__main__":
    main()
