"""The benchmark's models, as data: where each comes from and what it is fed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from cache import cache_folder

Size = Mapping[str, int]
Feed = dict[str, NDArray[Any]]

EXPORTERS = ("torchscript", "dynamo")


@dataclass(frozen=True)
class Inputs:
    """A family of inputs that several models take."""

    make: Callable[[Size], Feed]
    dynamic_axes: tuple[str, ...]  # The names of every input's leading axes.
    timed_size: Size
    checked_sizes: tuple[Size, ...]


@dataclass(frozen=True)
class Model:
    """`source` names the library that builds `identifier`, or says that its ONNX is published."""

    name: str
    source: Literal["timm", "transformers", "torchvision", "published"]
    identifier: str
    inputs: Inputs

    def path(self, exporter: str) -> Path:
        """A published model has one file, whichever exporter is asked for."""
        plain = self.source == "published" or exporter == EXPORTERS[0]
        stem = self.name if plain else f"{self.name}-{exporter}"
        return cache_folder() / "models" / f"{stem}.onnx"


def random_images(size: Size) -> Feed:
    shape = (size["batch"], 3, 224, 224)
    return {"input": np.random.default_rng(0).standard_normal(shape, dtype=np.float32)}


def random_sentences(size: Size) -> Feed:
    """BERT's inputs. The first row is full, and each later one has more padding."""
    batch, sequence = size["batch"], size["sequence"]
    lengths = np.linspace(sequence, 1, batch, endpoint=False).round()
    mask = (np.arange(sequence) < lengths[:, None]).astype(np.int64)
    words = np.random.default_rng(0).integers(1000, 30000, mask.shape, dtype=np.int64)
    return {"input_ids": words * mask, "attention_mask": mask, "token_type_ids": mask * 0}


IMAGES = Inputs(
    make=random_images,
    dynamic_axes=("batch",),
    timed_size={"batch": 1},
    checked_sizes=({"batch": 1}, {"batch": 2}, {"batch": 3}),
)
SENTENCES = Inputs(
    make=random_sentences,
    dynamic_axes=("batch", "sequence"),
    timed_size={"batch": 1, "sequence": 128},
    checked_sizes=(
        {"batch": 1, "sequence": 128},
        {"batch": 2, "sequence": 61},
        {"batch": 5, "sequence": 17},
    ),
)

MODELS = {
    model.name: model
    for model in (
        Model("resnet18", "timm", "resnet18.a1_in1k", IMAGES),
        Model("resnet50", "timm", "resnet50.a1_in1k", IMAGES),
        Model("mobilenetv2", "torchvision", "mobilenet_v2", IMAGES),
        Model("vit-base", "transformers", "google/vit-base-patch16-224", IMAGES),
        Model("minilm", "published", "Xenova/all-MiniLM-L6-v2", SENTENCES),
    )
}
