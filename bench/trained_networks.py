"""The networks that are trained beside PyTorch. Needs PyTorch: `prepare.py` provides it.

`train_step.cpp` has the same three, layer for layer.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional

CLASSES = 10
VOCABULARY = 65
CONTEXT = 64
WIDTH = 128
HEADS = 4
LAYERS = 4


def mlp() -> nn.Module:
    return nn.Sequential(
        nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, CLASSES)
    )


def cnn() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, CLASSES)),
    )


class Block(nn.Module):  # type: ignore[misc, unused-ignore]
    """Causal attention and an MLP, each after a layer norm and beside a residual path."""

    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.projections = nn.Linear(WIDTH, 3 * WIDTH)
        self.output = nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        query, key, value = (
            part.reshape(-1, CONTEXT, HEADS, WIDTH // HEADS).transpose(1, 2)
            for part in self.projections(self.attention_norm(x)).split(WIDTH, dim=2)
        )
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.output(mixed.transpose(1, 2).reshape(-1, CONTEXT, WIDTH))
        return x + self.mlp(x)


class Gpt(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(torch.randn(CONTEXT, WIDTH))
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.head(self.blocks(self.tokens(tokens) + self.positions))


Examples = tuple[torch.Tensor, torch.Tensor]


def labelled_noise(*shape: int) -> Callable[[int], Examples]:
    return lambda count: (torch.randn(count, *shape), torch.randint(CLASSES, (count,)))


def random_text(count: int) -> Examples:
    text = torch.randint(VOCABULARY, (count, CONTEXT + 1))
    return text[:, :-1].contiguous(), text[:, 1:].contiguous()


@dataclass(frozen=True)
class Network:
    build: Callable[[], nn.Module]
    make_examples: Callable[[int], Examples]
    batch: int


NETWORKS = {
    "mlp": Network(mlp, labelled_noise(784), batch=128),
    "cnn": Network(cnn, labelled_noise(1, 28, 28), batch=64),
    "gpt": Network(Gpt, random_text, batch=12),
}


def cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """With the classes on the last axis."""
    return functional.cross_entropy(logits.flatten(0, -2), labels.flatten())
