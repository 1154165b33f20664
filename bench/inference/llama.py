"""Runs a decoder on llama.cpp, through its C interface. It needs `gguf.llama_python`."""

from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from inference.decoder import CAPACITY, PROMPT_TOKENS, Decoder


class LlamaDecoder(Decoder):
    """By default llama.cpp repacks the weights for the CPU, and keeps the KV cache in f16."""

    def __init__(self, path: Path, threads: int, flash_attention: bool, last_only: bool) -> None:
        llama_cpp._logger.set_verbose(False)
        llama_cpp.llama_backend_init()
        defaults = llama_cpp.llama_model_default_params()
        model = llama_cpp.llama_model_load_from_file(bytes(path), defaults)
        if not model:
            raise RuntimeError(f"llama.cpp cannot open {path}")
        self.vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        super().__init__(self.vocabulary)

        options = llama_cpp.llama_context_default_params()
        options.n_ctx = CAPACITY
        options.n_batch = options.n_ubatch = PROMPT_TOKENS
        options.n_threads = options.n_threads_batch = threads
        options.flash_attn_type = (
            llama_cpp.LLAMA_FLASH_ATTN_TYPE_ENABLED
            if flash_attention
            else llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
        )
        options.no_perf = True
        self.context = llama_cpp.llama_init_from_model(model, options)
        self.cache = llama_cpp.llama_get_memory(self.context)

        # Every token gets logits from the ONNX file, but only the last from the example.
        self.last_only = last_only
        self.batch = llama_cpp.llama_batch_init(PROMPT_TOKENS, 0, 1)
        for place in range(PROMPT_TOKENS):
            self.batch.n_seq_id[place], self.batch.seq_id[place][0] = 1, 0
        self.tokens = np.ctypeslib.as_array(self.batch.token, [PROMPT_TOKENS])
        self.wanted = np.ctypeslib.as_array(self.batch.logits, [PROMPT_TOKENS])
        self.positions = np.ctypeslib.as_array(self.batch.pos, [PROMPT_TOKENS])

    def logits(self, tokens: NDArray[np.int64], past: int) -> NDArray[Any]:
        count = self.batch.n_tokens = len(tokens)
        self.tokens[:count], self.positions[:count] = tokens, np.arange(past, past + count)
        rows = 1 if self.last_only else count
        self.wanted[:count] = np.arange(count) >= count - rows
        llama_cpp.llama_memory_seq_rm(self.cache, 0, past, -1)
        if code := llama_cpp.llama_decode(self.context, self.batch):
            raise RuntimeError(f"llama_decode has failed with code {code}")
        logits = llama_cpp.llama_get_logits(self.context)
        return np.ctypeslib.as_array(logits, [rows, self.vocabulary])


def quantize(source: Path, target: Path, mix: str | None) -> None:
    """Without a `mix`, all of it to Q4_0: the head would keep more bits than the ONNX file's."""
    llama_cpp._logger.set_verbose(False)
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{mix or 'Q4_0'}")
    options.pure = mix is None
    if code := llama_cpp.llama_model_quantize(bytes(source), bytes(target), options):
        raise RuntimeError(f"llama_model_quantize has failed with code {code}")
