"""Runs a GGUF file on the model of examples/chat.py."""

import runpy
from pathlib import Path
from typing import Any

import numpy as np
import plait as pl
from numpy.typing import NDArray

from harness.workers import BENCH
from inference.decoder import Decoder


class ChatDecoder(Decoder):
    def __init__(self, path: Path, threads: int, fast: bool) -> None:
        pl.set_tensor_options(threads=threads, fast=fast)
        self.model = runpy.run_path(str(BENCH.parent / "examples" / "chat.py"))["Llama"](path)
        self.caches = self.model.empty_caches()
        super().__init__(self.model.weights["token_embd.weight"].shape[0])

    def logits(self, tokens: NDArray[np.int64], past: int) -> NDArray[Any]:
        if past == 0:
            self.caches = self.model.empty_caches()
        elif past != self.caches[0][0].extent("past"):
            self.caches = [tuple(pl.slice(x, "past", 0, past) for x in it) for it in self.caches]
        self.caches, logits = self.model.step(self.caches, pl.asarray(tokens, axes=["place"]))
        return np.asarray(logits)[None]
