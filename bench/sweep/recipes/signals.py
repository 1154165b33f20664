"""Fourier transforms, and counts of n-grams."""

import numpy as np

from sweep.draw import Draw
from sweep.graphs import Graph, op
from sweep.recipe import recipe

SIGNALS = "Signals"
WIDE = ("f32", "f64")
# ONNX Runtime's transforms of lengths that are not powers of two are no closer than this.
CHIRP = 1e-3


def fourier(d: Draw, lengths: tuple[int, ...]) -> Graph:
    rows, length = d.matrix(lengths, 1 / 8)
    parts, onesided, inverse = d.pick((1, 1, 0), (1, 0, 0), (2, 0, 0), (2, 0, 1))
    return op("DFT", d.input((rows, length, parts)), onesided=onesided, inverse=inverse)


@recipe(SIGNALS, WIDE)
def dft_power_of_two(d: Draw) -> Graph:
    return fourier(d, (64, 256, 512, 1024, 4096, 16384))


@recipe(SIGNALS, WIDE, CHIRP)
def dft_other_lengths(d: Draw) -> Graph:
    return fourier(d, (96, 320, 400, 1000, 1200, 257))


@recipe(SIGNALS, WIDE)
def dft_columns(d: Draw) -> Graph:
    side = d.by_size(32, 64, 256)
    images = d.input((d.extent(d.elements / 8 / side**2), side, side, 2))
    return op("DFT", images, None, np.array(1))


@recipe(SIGNALS, WIDE, CHIRP)
def stft(d: Draw) -> Graph:
    frame, step = d.pick((400, 160), (512, 128), (1024, 256), (2048, 512), (16, 4))
    signal = d.input((1, d.extent(d.elements / 16, 2 * frame), 1))
    return op("STFT", signal, np.array(step), d.constant(np.hanning(frame)), np.array(frame))


@recipe("Text", ("i64", "i32"))
def count_ngrams(d: Draw) -> Graph:
    words = d.by_size(200, 1000, 5000)
    pairs = np.divmod(d.values.choice(words**2, words, replace=False), words)
    texts = d.uniform((d.extent(d.elements / 4 / words), d.extent(100)), 0, words)
    return op(
        "TfIdfVectorizer",
        texts,
        mode="TF",
        min_gram_length=1,
        max_gram_length=2,
        max_skip_count=0,
        ngram_counts=[0, words],
        ngram_indexes=range(2 * words),
        pool_int64s=[*range(words), *np.stack(pairs, 1).ravel().tolist()],
    )
