"""Runs a decoder as onnxruntime-genai does: one buffer is bound as each past and its present."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.runtimes import library, session_arguments

PROMPT_TOKENS = 512
# Decoding starts after so many tokens, and starts again when the buffers are full.
PAST_TOKENS = 128
CAPACITY = 1024
CHECKED_PROMPT, CHECKED_TOKENS = 24, 3


class SharedCacheDecoder:
    def __init__(self, runtime: str, path: Path, threads: int) -> None:
        module = library(runtime)
        self.session = module.InferenceSession(str(path), **session_arguments(runtime, threads))
        self.binding = self.session.io_binding()
        config = json.loads(path.with_name("genai_config.json").read_text())["model"]
        shape = (
            1,
            config["decoder"]["num_key_value_heads"],
            CAPACITY,
            config["decoder"]["head_size"],
        )
        self.buffers = {
            port.name: module.OrtValue.ortvalue_from_numpy(np.zeros(shape, np.float32))
            for port in self.session.get_inputs()
            if port.name.startswith("past_key_values")
        }
        self.binding.bind_output("logits")
        for name, buffer in self.buffers.items():
            self.binding.bind_ortvalue_input(name, buffer)
            self.binding.bind_ortvalue_output(name.replace("past_key_values", "present"), buffer)
        # The text is set, so that all runtimes are fed the same.
        self.text = np.random.default_rng(0).integers(config["vocab_size"], size=(1, CAPACITY))
        self.seen = 0

    def read(self, start: int, count: int) -> NDArray[Any]:
        """The logits of `count` tokens of the text, after the `start` that the cache holds."""
        self.seen = start + count
        self.binding.bind_cpu_input("input_ids", self.text[:, start : self.seen])
        self.binding.bind_cpu_input("attention_mask", np.ones((1, self.seen), np.int64))
        self.binding.bind_output("logits")
        self.session.run_with_iobinding(self.binding)
        return np.asarray(self.binding.get_outputs()[0].numpy())

    def next_token(self) -> NDArray[Any]:
        return self.read(self.seen if self.seen < CAPACITY else PAST_TOKENS, 1)

    def checked_logits(self) -> list[NDArray[Any]]:
        """Of a short prompt, and of tokens that need its keys and values."""
        prompt = self.read(0, CHECKED_PROMPT).copy()
        later = [self.next_token().copy() for _ in range(CHECKED_TOKENS)]
        return [np.concatenate([prompt, *later], axis=1)]
