"""Reads a prompt, or decodes, with a quantized model: a worker, as `timing.py` describes.

Each request is the number of tokens that the cache holds at the turn's start. With none, the turn
reads a prompt; otherwise it decodes.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from harness.runtimes import FAST, LLAMA, LLAMAS, REFERENCE
from harness.timing import Call, serve_requests
from inference.decoder import PROMPT_TOKENS, Decoder
from inference.shared_cache import SharedCacheDecoder


def open_decoder(runtime: str, path: Path, threads: int, as_example: bool) -> Decoder:
    """No environment has both llama.cpp and Plait."""
    if runtime in LLAMAS:
        from inference.llama import LlamaDecoder

        return LlamaDecoder(path, threads, flash_attention=runtime == LLAMA, last_only=as_example)
    if as_example:
        from inference.chat_decoder import ChatDecoder

        return ChatDecoder(path, threads, fast=runtime == FAST)
    return SharedCacheDecoder(runtime, path, threads)


def start_turn(decoder: Decoder, request: str) -> Call:
    if (past := int(request)) == 0:
        return partial(decoder.read, 0, PROMPT_TOKENS)
    decoder.seek(past)
    return partial(decoder.next_token, restart=past)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=["plait", FAST, REFERENCE, *LLAMAS])
    parser.add_argument("model", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument(
        "--example", action="store_true", help="as examples/chat.py runs a GGUF file"
    )
    work = parser.add_mutually_exclusive_group(required=True)
    work.add_argument("--outputs", type=Path, help="an .npz file for the logits that are checked")
    work.add_argument("--windows", type=Path, help="find the perplexity of this .npy file's rows")
    arguments = parser.parse_args()

    decoder = open_decoder(arguments.runtime, arguments.model, arguments.threads, arguments.example)
    if arguments.windows:
        findings = {"perplexity": decoder.perplexity(np.load(arguments.windows))}
    else:
        findings = {}
        np.savez(arguments.outputs, *decoder.checked_logits(arguments.example))
        decoder.read(0, PROMPT_TOKENS)  # It sizes the workspace.
    serve_requests(findings, partial(start_turn, decoder))


if __name__ == "__main__":
    main()
