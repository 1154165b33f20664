"""What the models are fed: seeded inputs of any size, and the sizes that are used."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Size = Mapping[str, int]
Feed = dict[str, NDArray[Any]]
Runner = Callable[[Feed], Sequence[NDArray[Any]]]
Axes = Mapping[int, str]

BATCH: Axes = {0: "batch"}
TOKENS: Axes = {0: "batch", 1: "sequence"}

# The size at which models are exported. Exporters take an extent of 1 for a constant, and equal
# extents for the same one. No model is checked at this size.
TRACED_SIZE = {
    "batch": 4,
    "sequence": 6,
    "target": 7,
    "past": 9,
    "height": 160,
    "width": 224,
    "samples": 4000,
    "slices": 16,
    "rows": 24,
    "columns": 32,
}

# A recommender's: its numeric features, its tables, the rows of each, and those that a user has.
DENSE_FEATURES, TABLES, CATEGORIES, BAG = 13, 26, 10000, 4


@dataclass(frozen=True)
class Inputs:
    """A family of inputs that several models take."""

    make: Callable[[Size], Feed]
    dynamic_axes: Mapping[str, Axes]  # For each input, in order.
    checked_sizes: tuple[Size, ...]
    prompt: tuple[int, ...] = ()  # For a language model, the tokens of a text to continue.

    @property
    def past_names(self) -> list[str]:
        return past_names(self.dynamic_axes)

    def make_plausible(self, size: Size, runner: Runner) -> Feed:
        """With past keys and values that the model made itself.

        On noise in their place, a language model is so ill-conditioned that f32 and f64 disagree.
        """
        feed = self.make(size)
        if size.get("past"):
            _, *past = runner(self.make({**size, "sequence": size["past"], "past": 0}))
            feed.update(zip(self.past_names, past, strict=True))
        return feed


def past_names(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.startswith("past_key_values")]


def noise(*shape: int, seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def words(*shape: int) -> NDArray[np.int64]:
    """Tokens that every vocabulary here has, and that none gives a special meaning."""
    return np.random.default_rng(0).integers(1000, 30000, shape, dtype=np.int64)


def padding_mask(batch: int, length: int) -> NDArray[np.int64]:
    """The first row is full, and each later one has more padding at its end."""
    lengths = np.linspace(length, 1, batch, endpoint=False).round()
    return (np.arange(length) < lengths[:, None]).astype(np.int64)


def images(size: Size) -> Feed:
    return {"input": noise(size["batch"], 3, 224, 224)}


def patchwork(batch: int, height: int, width: int) -> NDArray[np.float32]:
    """Patches of colour. On pure noise, a detector amplifies rounding ten times as much."""
    rows, columns = np.ogrid[:height, :width]
    patches = noise(batch, 3, height, width, seed=1)[:, :, rows // 48, columns // 48]
    return np.ascontiguousarray(patches + noise(*patches.shape) / 8)


def pictures(size: Size) -> Feed:
    return {"input": patchwork(size["batch"], size["height"], size["width"])}


def photograph(size: Size) -> Feed:
    """One image with no axis for a batch, whose values are mostly from 0 to 1."""
    return {"image": 0.5 + patchwork(1, size["height"], size["width"])[0] / 4}


def padded_images(size: Size) -> Feed:
    batch, height, width = size["batch"], size["height"], size["width"]
    mask = padding_mask(batch, height)[:, :, None] * padding_mask(batch, width)[:, None, :]
    pixels = np.where(mask[:, None], patchwork(batch, height, width), 0)
    return {"pixel_values": pixels, "pixel_mask": mask}


def volumes(size: Size) -> Feed:
    return {"input": noise(size["batch"], 1, size["slices"], size["rows"], size["columns"])}


def mel_frames(size: Size) -> Feed:
    return {"spectrogram": noise(size["batch"], size["sequence"], 80)}


def users(size: Size) -> Feed:
    sparse = np.random.default_rng(0).integers(0, CATEGORIES, (size["batch"], TABLES, BAG))
    return {"dense": noise(size["batch"], DENSE_FEATURES), "sparse": sparse}


def sentences(size: Size) -> Feed:
    mask = padding_mask(size["batch"], size["sequence"])
    return {"input_ids": words(*mask.shape) * mask, "attention_mask": mask}


def typed_sentences(size: Size) -> Feed:
    feed = sentences(size)
    return feed | {"token_type_ids": np.zeros_like(feed["input_ids"])}


def translations(size: Size) -> Feed:
    return sentences(size) | {"decoder_input_ids": words(size["batch"], size["target"])}


def sounds(size: Size) -> Feed:
    return {"input_values": noise(size["batch"], size["samples"])}


def series(size: Size) -> Feed:
    return {"input": noise(size["batch"], size["sequence"], 128)}


def spectrograms(size: Size) -> Feed:
    return {"input_features": noise(size["batch"], 80, 3000) / 2}


def transcripts(size: Size) -> Feed:
    batch = size["batch"]
    audio = noise(batch, 1500, 384)
    return {"input_ids": words(batch, size["sequence"]), "encoder_hidden_states": audio}


def phonemes(size: Size) -> Feed:
    """The start of "the quick brown", as Piper numbers it: a blank follows each phoneme."""
    mask = padding_mask(size["batch"], size["sequence"])
    spoken = np.array([1, 41, 59, 3, 23, 35, 120, 74, 23, 3, 15, 88, 120, 14, 100, 26], np.int64)
    text = np.stack([spoken, np.zeros_like(spoken)], axis=1).ravel()[: size["sequence"]]
    scales = np.array([0, 1, 0], np.float32)  # Of the noise, of durations and of their noise.
    return {"input": text * mask, "input_lengths": mask.sum(axis=1), "scales": scales}


def name_past(layers: int) -> list[str]:
    return [f"past_key_values.{n}.{part}" for n in range(layers) for part in ("key", "value")]


def continuations(layers: int, heads: int, head_size: int, size: Size) -> Feed:
    batch, sequence, past = size["batch"], size["sequence"], size["past"]
    feed: Feed = {
        "input_ids": words(batch, sequence),
        "attention_mask": np.ones((batch, past + sequence), np.int64),
        "position_ids": np.tile(np.arange(past, past + sequence, dtype=np.int64), (batch, 1)),
    }
    for seed, name in enumerate(name_past(layers)):
        feed[name] = noise(batch, heads, past, head_size, seed=seed)
    return feed


def decoder_inputs(layers: int, heads: int, head_size: int, prompt: tuple[int, ...]) -> Inputs:
    """New tokens, and the keys and values of those before them."""
    axes = {"input_ids": TOKENS, "attention_mask": {0: "batch", 1: "total"}, "position_ids": TOKENS}
    return Inputs(
        partial(continuations, layers, heads, head_size),
        axes | {name: {0: "batch", 2: "past"} for name in name_past(layers)},
        (
            {"batch": 1, "sequence": 128, "past": 0},
            {"batch": 2, "sequence": 5, "past": 12},
            {"batch": 1, "sequence": 1, "past": 127},
        ),
        prompt,
    )


BATCH_SIZES = ({"batch": 1}, {"batch": 2}, {"batch": 3})
TEXT_SIZES = (
    {"batch": 1, "sequence": 128},
    {"batch": 2, "sequence": 61},
    {"batch": 5, "sequence": 17},
)

IMAGES = Inputs(images, {"input": BATCH}, BATCH_SIZES)
PICTURES = Inputs(
    pictures,
    {"input": {0: "batch", 2: "height", 3: "width"}},
    ({"batch": 1, "height": 192, "width": 256}, {"batch": 2, "height": 136, "width": 88}),
)
PHOTOGRAPH = Inputs(
    photograph,
    {"image": {1: "height", 2: "width"}},
    ({"height": 480, "width": 640}, {"height": 500, "width": 375}),
)
VOLUMES = Inputs(
    volumes,
    {"input": {0: "batch", 2: "slices", 3: "rows", 4: "columns"}},
    (
        {"batch": 1, "slices": 32, "rows": 64, "columns": 64},
        {"batch": 2, "slices": 24, "rows": 16, "columns": 40},
    ),
)
MEL_FRAMES = Inputs(mel_frames, {"spectrogram": TOKENS}, TEXT_SIZES)
USERS = Inputs(
    users, {"dense": BATCH, "sparse": BATCH}, ({"batch": 256}, {"batch": 37}, {"batch": 1})
)
PADDED_IMAGES = Inputs(
    padded_images,
    {
        "pixel_values": {0: "batch", 2: "height", 3: "width"},
        "pixel_mask": {0: "batch", 1: "height", 2: "width"},
    },
    ({"batch": 1, "height": 480, "width": 640}, {"batch": 2, "height": 333, "width": 250}),
)
SENTENCES = Inputs(sentences, {"input_ids": TOKENS, "attention_mask": TOKENS}, TEXT_SIZES)
TYPED_SENTENCES = Inputs(
    typed_sentences, {**SENTENCES.dynamic_axes, "token_type_ids": TOKENS}, TEXT_SIZES
)
TRANSLATIONS = Inputs(
    translations,
    {**SENTENCES.dynamic_axes, "decoder_input_ids": {0: "batch", 1: "target"}},
    (
        {"batch": 1, "sequence": 128, "target": 32},
        {"batch": 2, "sequence": 61, "target": 19},
        {"batch": 5, "sequence": 17, "target": 1},
    ),
)
SOUNDS = Inputs(
    sounds,
    {"input_values": {0: "batch", 1: "samples"}},
    ({"batch": 1, "samples": 48000}, {"batch": 2, "samples": 12345}),
)
SERIES = Inputs(series, {"input": TOKENS}, TEXT_SIZES)
SPECTROGRAMS = Inputs(spectrograms, {"input_features": BATCH}, BATCH_SIZES[:2])
TRANSCRIPTS = Inputs(
    transcripts,
    {"input_ids": TOKENS, "encoder_hidden_states": BATCH},
    ({"batch": 1, "sequence": 1}, {"batch": 2, "sequence": 19}, {"batch": 1, "sequence": 100}),
)
# The voice amplifies rounding: for some texts ONNX Runtime is itself over 1e-4 from the answer in
# f64. At these sizes, which are of a word or two, it is within about 2e-5.
PHONEMES = Inputs(
    phonemes,
    {"input": TOKENS, "input_lengths": BATCH, "scales": {}},
    ({"batch": 1, "sequence": 18}, {"batch": 2, "sequence": 12}, {"batch": 1, "sequence": 4}),
)
