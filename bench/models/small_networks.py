"""Networks that no installed library has, as PyTorch modules."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from models.inputs import BAG, CATEGORIES, DENSE_FEATURES, TABLES


class UNet(nn.Module):  # type: ignore[misc, unused-ignore]
    """In 2-D it has batch norms and ReLUs. In 3-D it has instance norms and leaky ReLUs."""

    def __init__(self, rank: int, channels: int, widths: tuple[int, ...], classes: int) -> None:
        super().__init__()
        conv, transposed = (getattr(nn, f"{name}{rank}d") for name in ("Conv", "ConvTranspose"))

        def layer(inputs: int, outputs: int) -> nn.Module:
            norm = nn.BatchNorm2d(outputs) if rank == 2 else nn.InstanceNorm3d(outputs, affine=True)
            activation = nn.ReLU() if rank == 2 else nn.LeakyReLU()
            return nn.Sequential(conv(inputs, outputs, 3, padding=1), norm, activation)

        def block(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(layer(inputs, outputs), layer(outputs, outputs))

        rising = list(pairwise(widths[::-1]))
        self.pool = getattr(nn, f"MaxPool{rank}d")(2)
        self.encoder = nn.ModuleList(block(*pair) for pair in pairwise((channels, *widths)))
        self.ups = nn.ModuleList(transposed(*pair, 2, stride=2) for pair in rising)
        self.decoder = nn.ModuleList(block(2 * width, width) for _, width in rising)
        self.head = conv(widths[0], classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for block in self.encoder:
            skips.append(block(self.pool(skips[-1]) if skips else x))
        x = skips.pop()
        for up, block in zip(self.ups, self.decoder, strict=True):
            x = block(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x).softmax(1)


def conv(inputs: int, outputs: int, taps: int = 3) -> nn.Module:
    return nn.Conv2d(inputs, outputs, taps, padding=taps // 2)


def espcn(scale: int = 3) -> nn.Module:
    layers = (conv(3, 64, 5), nn.Tanh(), conv(64, 32), nn.Tanh(), conv(32, 3 * scale**2))
    return nn.Sequential(*layers, nn.PixelShuffle(scale))


class Edsr(nn.Module):  # type: ignore[misc, unused-ignore]
    """Doubles an image's size."""

    def __init__(self, blocks: int = 8, width: int = 64) -> None:
        super().__init__()
        self.head, self.body_end = conv(3, width), conv(width, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(conv(width, width), nn.ReLU(), conv(width, width)) for _ in range(blocks)
        )
        self.tail = nn.Sequential(conv(width, 4 * width), nn.PixelShuffle(2), conv(width, 3))

    def forward(self, image: Tensor) -> Tensor:
        x = features = self.head(image)
        for block in self.blocks:
            x = x + 0.1 * block(x)
        return self.tail(features + self.body_end(x))


def perceptron(*widths: int) -> nn.Module:
    return nn.Sequential(*(it for pair in pairwise(widths) for it in (nn.Linear(*pair), nn.ReLU())))


class Dlrm(nn.Module):  # type: ignore[misc, unused-ignore]
    """Sums a bag of rows of each table, and takes the dot product of every pair of those sums."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(CATEGORIES, width) for _ in range(TABLES))
        self.bottom = perceptron(DENSE_FEATURES, 512, 256, width)
        self.register_buffer("pairs", torch.tril_indices(TABLES + 1, TABLES + 1, -1))
        self.top = perceptron(width + self.pairs.shape[1], 512, 256)
        self.head = nn.Linear(256, 1)
        for table in self.tables:
            nn.init.normal_(table.weight, std=(BAG * width**0.5) ** -0.5)

    def forward(self, dense: Tensor, sparse: Tensor) -> Tensor:
        x = self.bottom(dense)
        bags = (table(sparse[:, place]).sum(1) for place, table in enumerate(self.tables))
        features = torch.stack([x, *bags], 1)
        products = features @ features.transpose(1, 2)
        interactions = products[:, self.pairs[0], self.pairs[1]]
        return self.head(self.top(torch.cat([x, interactions], 1))).sigmoid()
