"""Runs a decoder as onnxruntime-genai does: one buffer is bound as each past and its present."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.runtimes import library, session_arguments
from inference.decoder import CAPACITY, Decoder


def configuration(path: Path) -> Any:
    """What the model builder says of the model in this file."""
    return json.loads(path.with_name("genai_config.json").read_text())["model"]


class SharedCacheDecoder(Decoder):
    def __init__(self, runtime: str, path: Path, threads: int) -> None:
        config = configuration(path)
        super().__init__(config["vocab_size"])
        module = library(runtime)
        self.session = module.InferenceSession(str(path), **session_arguments(runtime, threads))
        self.binding = self.session.io_binding()
        layer = config["decoder"]
        shape = (1, layer["num_key_value_heads"], CAPACITY, layer["head_size"])
        self.buffers = {
            port.name: module.OrtValue.ortvalue_from_numpy(np.zeros(shape, np.float32))
            for port in self.session.get_inputs()
            if port.name.startswith("past_key_values")
        }
        self.binding.bind_output("logits")
        for name, buffer in self.buffers.items():
            self.binding.bind_ortvalue_input(name, buffer)
            self.binding.bind_ortvalue_output(name.replace("past_key_values", "present"), buffer)

    def logits(self, tokens: NDArray[np.int64], past: int) -> NDArray[Any]:
        self.binding.bind_cpu_input("input_ids", tokens[None])
        self.binding.bind_cpu_input("attention_mask", np.ones((1, past + len(tokens)), np.int64))
        self.binding.bind_output("logits")
        self.session.run_with_iobinding(self.binding)
        return np.asarray(self.binding.get_outputs()[0].numpy()[0])


class CopiedCacheDecoder(SharedCacheDecoder):
    """For a file of standard ops, in which no output may have the memory of an input."""

    def logits(self, tokens: NDArray[np.int64], past: int) -> NDArray[Any]:
        mask = np.ones((1, past + len(tokens)), np.int64)
        feed = {name: buffer.numpy() for name, buffer in self.buffers.items()}
        names = [name.replace("past_key_values", "present") for name in feed]
        logits, *presents = self.session.run(
            ["logits", *names], feed | {"input_ids": tokens[None], "attention_mask": mask}
        )
        for buffer, present in zip(self.buffers.values(), presents, strict=True):
            buffer.update_inplace(present)
        return np.asarray(logits[0])
