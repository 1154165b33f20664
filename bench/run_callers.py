"""Runs a model's file on Plait from one thread or two: a worker, as `timing.py` describes."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from harness.runtimes import open_plait
from harness.timing import Call, serve_requests


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("feed", type=Path, help="an .npz file of the inputs")
    arguments = parser.parse_args()
    with np.load(arguments.feed) as archive:
        call = partial(open_plait(arguments.model, arguments.threads), dict(archive))

    with ThreadPoolExecutor(1) as other_thread:

        def together() -> None:
            other = other_thread.submit(call)
            call()
            other.result()

        together()
        turns: dict[str, Call] = {
            "alone": call,
            "in turn": lambda: (call(), call()),
            "together": together,
        }
        serve_requests({}, turns.__getitem__)


if __name__ == "__main__":
    main()
