"""The runs of `plait train` that must follow PyTorch's: each flag is in one at least."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.inputs import Feed

SKIPPED = -100

Labels = Callable[[Feed, np.random.Generator], NDArray[Any]]


@dataclass(frozen=True)
class Recipe:
    """Each field is a flag."""

    optimizer: str = "adamw"
    lr: float = 1e-3
    loss: str | None = None
    warmup: int | None = None
    schedule: str | None = None
    clip: float | None = None
    accumulate: int | None = None
    classes: int | None = None
    lora: int | None = None
    lora_alpha: float | None = None
    only: str | None = None
    memory: int | None = None

    def flags(self) -> list[str]:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]


@dataclass(frozen=True)
class Case:
    subject: str
    recipe: Recipe
    labels: Labels | None  # Without any, the next tokens, of texts that are padded.
    lengths: tuple[int, ...] = (12,)  # There is an archive for each.
    validates: bool = False
    adapted: str = ""  # The modules that PEFT adapts: a regular expression for all of a path.
    bits: int | None = None  # Of the frozen weights.
    note: str = ""  # What the flags do not show.

    @property
    def title(self) -> str:
        notes = [
            *([self.note] if self.note else []),
            *([f"{len(self.lengths)} archives"] if len(self.lengths) > 1 else []),
            *(["validated"] if self.validates else []),
            *([f"{self.bits} bits"] if self.bits else []),
        ]
        return ", ".join([" ".join(self.recipe.flags()), *notes])


def count_of(feed: Feed) -> int:
    return len(next(iter(feed.values())))


def classes(count: int, *shape: int) -> Labels:
    return lambda feed, random: random.integers(count, size=(count_of(feed), *shape))


def bits(*shape: int) -> Labels:
    return lambda feed, random: classes(2, *shape)(feed, random).astype(np.float32)


def probabilities(feed: Feed, random: np.random.Generator) -> NDArray[np.float32]:
    return random.dirichlet(np.full(10, 0.2), count_of(feed)).astype(np.float32)


def tags(feed: Feed, random: np.random.Generator) -> NDArray[np.int64]:
    """Padding is skipped, so batches differ in their counts of labels."""
    mask = feed["attention_mask"]
    return np.where(mask, random.integers(5, size=mask.shape), SKIPPED)


def answers(feed: Feed, random: np.random.Generator) -> NDArray[np.int64]:
    """The next tokens, but for a prompt of any length."""
    tokens = feed["input_ids"]
    length = tokens.shape[1]
    prompts = random.integers(length - 1, size=(len(tokens), 1))
    labels = np.where(np.arange(length) < prompts, SKIPPED, np.roll(tokens, -1, axis=1))
    labels[:, -1] = SKIPPED
    return labels


OPTIMIZERS = (Recipe("sgd", 5e-2), Recipe("adam"), Recipe("adamw"))
BINARY = "binary-cross-entropy"
PROJECTIONS = ".*_proj"

CASES = [
    *(Case("mlp", recipe, classes(10)) for recipe in OPTIMIZERS),
    *(Case("cnn", recipe, classes(10)) for recipe in OPTIMIZERS),
    *(Case("gpt", recipe, classes(65, 64)) for recipe in OPTIMIZERS),
    Case("mlp", Recipe(warmup=5), classes(10), validates=True),
    Case("mlp", Recipe(schedule="linear"), classes(10)),
    Case("mlp", Recipe(warmup=3, schedule="linear"), classes(10)),
    Case("mlp", Recipe(warmup=3, schedule="cosine"), classes(10)),
    # Adam would hide a wrong scale of the gradients.
    Case("mlp", Recipe("sgd", 0.3, clip=0.5), classes(10)),
    Case("mlp", Recipe("sgd", 0.3, clip=0.5, accumulate=2, schedule="cosine"), classes(10)),
    Case("mlp", Recipe(), probabilities, validates=True, note="probabilities"),
    Case("mlp", Recipe(loss=BINARY), bits(10), validates=True),
    Case("mlp", Recipe(loss=BINARY, classes=1), bits(), validates=True),
    Case("cnn", Recipe(classes=4), classes(4), validates=True),
    Case("segmenter", Recipe(lr=1e-2, classes=3), classes(3, 12, 16), validates=True),
    Case("bert", Recipe(classes=5), classes(5), lengths=(12, 7, 20), validates=True),
    Case(
        "bert",
        Recipe(lr=1e-2, classes=5, lora=4, only="query|value"),
        classes(5),
        validates=True,
        adapted=".*(query|value)",
    ),
    Case("tagger", Recipe("sgd", 0.1, classes=5, accumulate=4), tags, (12, 7), validates=True),
    Case("llama", Recipe(), None, lengths=(12, 17), validates=True, note="no label"),
    Case("llama", Recipe(lr=1e-2, lora=4), None, adapted=PROJECTIONS, note="no label"),
    Case(
        "llama",
        Recipe(lr=3e-3, warmup=2, schedule="cosine", clip=1, accumulate=2, lora=4, lora_alpha=16),
        answers,
        lengths=(12, 17),
        validates=True,
        adapted=PROJECTIONS,
    ),
    # So little memory that the step recomputes all that it can.
    Case("llama", Recipe(lr=1e-2, lora=4, memory=64), answers, (64,), adapted=PROJECTIONS),
    *(Case("llama", Recipe(lr=1e-2, lora=4), answers, adapted=PROJECTIONS, bits=n) for n in (4, 8)),
]
