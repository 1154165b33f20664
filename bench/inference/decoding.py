"""Decodes token by token, with each runtime's way to hand keys and values to the next call."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.runtimes import (
    FAST,
    OPENVINO_DEFAULT,
    compile_openvino,
    library,
    open_session,
    openvino_runner,
    session_arguments,
)
from models.inputs import Feed, Runner, past_names

# From the first call's feed to the logits of that call and of each later one.
Decoder = Callable[[Feed], Iterator[NDArray[Any]]]


def later_tokens(first: Feed) -> Iterator[Feed]:
    """The inputs other than the past. The text is set, so that all runtimes are fed the same."""
    batch, length = first["attention_mask"].shape
    for step in itertools.count():
        yield {
            "input_ids": first["input_ids"] + step,
            "attention_mask": np.ones((batch, length + step), np.int64),
            "position_ids": first["position_ids"] + step,
        }


def feed_back(runners: Sequence[Runner], first: Feed) -> Iterator[NDArray[Any]]:
    """Each call's outputs are the next one's inputs, without a copy. The runners alternate."""
    names = past_names(first)
    past = [first[name] for name in names]
    for run, tokens in zip(itertools.cycle(runners), later_tokens(first)):
        logits, *past = run(tokens | dict(zip(names, past, strict=True)))
        yield logits


def keep_in_place(session: Any, first: Feed) -> Iterator[NDArray[Any]]:
    for name in past_names(first):
        session.set_state(name, first[name])
    for tokens in later_tokens(first):
        yield session.run(None, tokens)[0]


def open_decoder(runtime: str, path: Path, threads: int) -> Decoder:
    """ONNX Runtime is no faster with I/O binding: a plain call copies nothing either."""
    if runtime in ("plait", FAST):
        arguments = session_arguments(runtime, threads)
        keep = {"present.*": "past_key_values.*"}
        session = library(runtime).StatefulSession(path, keep=keep, **arguments)
        return partial(keep_in_place, session)
    if runtime in ("openvino", OPENVINO_DEFAULT):
        compiled = compile_openvino(runtime, path, threads)
        return partial(feed_back, [openvino_runner(compiled), openvino_runner(compiled)])
    return partial(feed_back, [open_session(runtime, path, threads)])
