"""Reads a prompt, or decodes, with an int4 model: a worker, as `timing.py` describes."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from harness.runtimes import REFERENCE
from harness.timing import Call, serve
from inference.shared_cache import PAST_TOKENS, PROMPT_TOKENS, SharedCacheDecoder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=["plait", REFERENCE])
    parser.add_argument("model", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("phase", choices=["prompt", "decoding"])
    parser.add_argument("outputs", type=Path, help="an .npz file for the logits that are checked")
    arguments = parser.parse_args()

    decoder = SharedCacheDecoder(arguments.runtime, arguments.model, arguments.threads)
    np.savez(arguments.outputs, *decoder.checked_logits())
    read_prompt = partial(decoder.read, 0, PROMPT_TOKENS)
    read_prompt()  # It fills the cache, and sizes the workspace.

    def start_decoding() -> Call:
        decoder.seen = PAST_TOKENS
        return decoder.next_token

    serve({}, start_decoding if arguments.phase == "decoding" else lambda: read_prompt)


if __name__ == "__main__":
    main()
