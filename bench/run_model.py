"""Runs a model's file on one runtime: a worker, as `timing.py` describes."""

import argparse
import itertools
import time
from functools import partial
from pathlib import Path

import numpy as np

from harness.runtimes import MODULES, PEERS, library, open_for
from harness.timing import Call, peak_megabytes, serve
from inference.decoding import open_decoder
from models.inputs import Feed

# Enough to show that a token sees the keys and values of those before it.
CHECKED_TOKENS = 3


def serve_calls(runtime: str, path: Path, threads: int, feed: Feed, outputs: Path | None) -> None:
    library(runtime)
    start = time.perf_counter()
    call = partial(open_for(runtime, path, threads, feed), feed)
    results = call()
    findings = {"seconds": time.perf_counter() - start, "megabytes": peak_megabytes()}
    if outputs:
        np.savez(outputs, *results)
    del results
    serve(findings, lambda: call)


def serve_tokens(runtime: str, path: Path, threads: int, feed: Feed, outputs: Path | None) -> None:
    """Each turn starts again from the feed's past."""
    decode = open_decoder(runtime, path, threads)
    results = [logits.copy() for logits in itertools.islice(decode(feed), CHECKED_TOKENS)]
    if outputs:
        np.savez(outputs, *results)

    def start_turn() -> Call:
        tokens = decode(feed)
        next(tokens)  # This one takes the past in, which no later one has to.
        return tokens.__next__

    serve({}, start_turn)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=["plait", *PEERS, *MODULES])
    parser.add_argument("model", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("feed", type=Path, help="an .npz file of the inputs")
    parser.add_argument("--outputs", type=Path, help="an .npz file for the first outputs")
    parser.add_argument("--decode", action="store_true", help="each call takes the next token")
    arguments = parser.parse_args()

    with np.load(arguments.feed) as archive:
        feed = dict(archive)
    work = serve_tokens if arguments.decode else serve_calls
    work(arguments.runtime, arguments.model, arguments.threads, feed, arguments.outputs)


if __name__ == "__main__":
    main()
