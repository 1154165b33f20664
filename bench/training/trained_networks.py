"""The networks that are trained beside PyTorch. Needs PyTorch: `prepare.py` provides it.

`trained_networks.hpp` and `jax_networks.py` have the same three, with the same layer names.
"""

import torch
from torch import nn
from torch.nn import functional

CLASSES = 10
VOCABULARY = 65
CONTEXT = 64
WIDTH = 128
HEADS = 4
LAYERS = 4


class Mlp(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(784, 256)
        self.second = nn.Linear(256, 256)
        self.head = nn.Linear(256, CLASSES)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.second(self.first(x).relu()).relu())


class Cnn(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(1, 32, 3, padding=1)
        self.second = nn.Conv2d(32, 64, 3, padding=1)
        self.dense = nn.Linear(7 * 7 * 64, 128)
        self.head = nn.Linear(128, CLASSES)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = functional.max_pool2d(self.first(x).relu_(), 2)
        x = functional.max_pool2d(self.second(x).relu_(), 2)
        return self.head(self.dense(x.permute(0, 2, 3, 1).flatten(1)).relu())


class Block(nn.Module):  # type: ignore[misc, unused-ignore]
    """Causal attention and an MLP, each after a layer norm and beside a residual path."""

    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.projections = nn.Linear(WIDTH, 3 * WIDTH)
        self.output = nn.Linear(WIDTH, WIDTH)
        self.mlp_norm = nn.LayerNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 4 * WIDTH)
        self.down = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        query, key, value = (
            part.reshape(-1, CONTEXT, HEADS, WIDTH // HEADS).transpose(1, 2)
            for part in self.projections(self.attention_norm(x)).split(WIDTH, dim=2)
        )
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.output(mixed.transpose(1, 2).reshape(-1, CONTEXT, WIDTH))
        return x + self.down(functional.gelu(self.up(self.mlp_norm(x))))


class Gpt(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(torch.randn(CONTEXT, WIDTH))
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.head(self.norm(self.blocks(self.tokens(tokens) + self.positions)))


NETWORKS: dict[str, type[nn.Module]] = {"mlp": Mlp, "cnn": Cnn, "gpt": Gpt}


def cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """With the classes on the last axis."""
    return functional.cross_entropy(logits.flatten(0, -2), labels.flatten())
