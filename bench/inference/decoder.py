"""A language model with a KV cache, as the int4 decoders' measurements use it on any runtime."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

PROMPT_TOKENS = 512
# Decoding is timed after each of these numbers of tokens.
PAST_TOKENS = (128, 1536)
CAPACITY = 2048
CHECKED_PROMPT, CHECKED_TOKENS = 24, 3
# The last tokens of each window of a text come one at a time, as decoding has kernels of its own.
DECODED_TOKENS = 32


class Decoder(ABC):
    def __init__(self, vocabulary: int) -> None:
        # The text is set, so that all runtimes are fed the same.
        self.text = np.random.default_rng(0).integers(vocabulary, size=CAPACITY)
        self.seen = 0

    @abstractmethod
    def logits(self, tokens: NDArray[np.int64], past: int) -> NDArray[Any]:
        """A row for each of `tokens`, which follow the first `past` that the cache holds.

        The next call may overwrite them. A decoder that is compared with the chat example gives
        only the last row, as that does.
        """

    def read(self, start: int, count: int) -> NDArray[Any]:
        self.seen = start + count
        return self.logits(self.text[start : self.seen], start)

    def seek(self, past: int) -> None:
        """Leaves the first `past` tokens of the text in the cache."""
        while self.seen < past:
            self.read(self.seen, min(PROMPT_TOKENS, past - self.seen))
        self.seen = past

    def next_token(self, restart: int) -> NDArray[Any]:
        """When the cache is full, it goes on from the first `restart` tokens."""
        return self.read(self.seen if self.seen < CAPACITY else restart, 1)

    def prompt_and_tokens(self, prompt: int, tokens: int) -> NDArray[Any]:
        """The logits of the text's start, and of single tokens that need its keys and values."""
        first = self.read(0, prompt).copy()
        return np.concatenate([first, *(self.read(self.seen, 1).copy() for _ in range(tokens))])

    def checked_logits(self, last_only: bool = False) -> list[NDArray[Any]]:
        """If a prompt gives only its last row, more single tokens make up for the others."""
        tokens = CHECKED_TOKENS + (CHECKED_PROMPT - 1 if last_only else 0)
        return [self.prompt_and_tokens(CHECKED_PROMPT, tokens)]

    def perplexity(self, windows: NDArray[np.int64]) -> float:
        """Of all but the first token of each row, which starts with an empty cache."""
        surprises = []
        for window in windows:
            self.text = window
            logits = self.prompt_and_tokens(len(window) - 1 - DECODED_TOKENS, DECODED_TOKENS)
            logits -= logits.max(axis=1, keepdims=True)
            right = logits[np.arange(len(logits)), window[1:]]
            surprises.append(np.log(np.exp(logits).sum(axis=1, dtype=np.float64)) - right)
        return math.exp(np.mean(surprises))
