"""ResNet-18, MiniLM and attention in plain PyTorch, for a machine that can download nothing.

Their weights are random, and the same for every caller. `python gpu_networks.py FOLDER` exports
each graph without them, which needs `onnx`. `write_model` puts them beside it, and does not.
"""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

WIDTH = 384
HEADS = 12
VOCABULARY = 30522
ATTENTION_HEADS = 8
HEAD_WIDTH = 64


def strict_f32_device(name: str) -> torch.device:
    """By default, PyTorch lets cuDNN round to TF32."""
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    return torch.device(name)


def normalized_conv(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Residual(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first = normalized_conv(inputs, outputs, 3, stride)
        self.second = normalized_conv(outputs, outputs, 3, 1)
        self.shortcut = normalized_conv(inputs, outputs, 1, 2) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.second(self.first(x).relu_()) + self.shortcut(x)).relu_()


def resnet18() -> nn.Module:
    widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
    stem = (normalized_conv(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))
    head = (nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))
    return nn.Sequential(*stem, *map(Residual, widths, widths[1:]), *head)


class Encoder(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in "qkv")
        self.output = nn.Linear(WIDTH, WIDTH)
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 4 * WIDTH)
        self.down = nn.Linear(4 * WIDTH, WIDTH)
        self.mlp_norm = nn.LayerNorm(WIDTH)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        shape = (x.shape[0], x.shape[1], HEADS, WIDTH // HEADS)
        query, key, value = (part(x).reshape(shape).transpose(1, 2) for part in self.projections)
        mixed = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2)
        x = self.attention_norm(x + self.output(mixed.flatten(2)))
        return self.mlp_norm(x + self.down(functional.gelu(self.up(x))))


class MiniLm(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Embedding(512, WIDTH)
        self.layers = nn.Sequential(nn.LayerNorm(WIDTH), *(Encoder() for _ in range(6)))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.layers(self.tokens(tokens) + self.positions.weight[: tokens.shape[1]])


class CachedAttention(nn.Module):  # type: ignore[misc, unused-ignore]
    """Its keys and values are weights, so that a call copies only the queries and the result."""

    def __init__(self, length: int) -> None:
        super().__init__()
        shape = (1, ATTENTION_HEADS, length, HEAD_WIDTH)
        self.keys = nn.Parameter(torch.randn(shape))
        self.values = nn.Parameter(torch.randn(shape))

    def forward(self, queries: torch.Tensor) -> torch.Tensor:
        keys, values = (x.expand(queries.shape[0], -1, -1, -1) for x in (self.keys, self.values))
        return functional.scaled_dot_product_attention(queries, keys, values)


@dataclass(frozen=True)
class Network:
    build: Callable[[], nn.Module]
    make_input: Callable[[int], torch.Tensor]
    dynamic_axes: dict[int, str]

    def dims_of(self, x: torch.Tensor) -> list[str]:
        """As `plait bench --dim` takes them."""
        return [f"{dim}={x.shape[axis]}" for axis, dim in self.dynamic_axes.items()]

    def with_weights(self) -> nn.Module:
        """No two are equal, or the exporter would merge them."""
        torch.manual_seed(0)
        module = self.build().eval()
        for weight in module.state_dict().values():
            if weight.ndim == 1:
                weight += 0.1 * torch.rand_like(weight)
        return module


NETWORKS = {
    "resnet18": Network(resnet18, lambda batch: torch.randn(batch, 3, 224, 224), {0: "batch"}),
    "minilm": Network(
        MiniLm, lambda batch: torch.randint(VOCABULARY, (batch, 128)), {0: "batch", 1: "sequence"}
    ),
}


def attention(queries: int, keys: int) -> Network:
    return Network(
        lambda: CachedAttention(keys),
        lambda batch: torch.randn(batch, ATTENTION_HEADS, queries, HEAD_WIDTH),
        {0: "batch", 2: "queries"},
    )


# These time both forms of the attention kernel.
GPU_NETWORKS = NETWORKS | {"prefill": attention(512, 2048), "decoding": attention(1, 8192)}


def export_graph(name: str, folder: Path) -> None:
    """Each weight is to be found in a file of its own name."""
    import onnx

    network, path = GPU_NETWORKS[name], folder / "model.onnx"
    torch.onnx.export(
        network.with_weights(),
        (network.make_input(2),),
        path,
        input_names=["input"],
        dynamic_axes={"input": network.dynamic_axes},
        do_constant_folding=False,
        dynamo=False,
    )
    model = onnx.load(path)
    for weight in model.graph.initializer:
        onnx.external_data_helper.set_external_data(weight, weight.name)
        weight.ClearField("raw_data")
    onnx.save(model, path)


def write_model(name: str, build: Path, folder: Path) -> tuple[Path, nn.Module]:
    """The ONNX file and its module. The graph is the one that came with `build`, if one did."""
    folder.mkdir()
    path, packed = folder / "model.onnx", build / "gpu_graphs" / name / "model.onnx"
    if packed.exists():
        shutil.copy(packed, path)
    else:
        export_graph(name, folder)
    module = GPU_NETWORKS[name].with_weights()
    for key, weight in module.state_dict().items():
        weight.numpy().tofile(folder / key)
    return path, module


if __name__ == "__main__":
    for each in GPU_NETWORKS:
        Path(sys.argv[1], each).mkdir(parents=True, exist_ok=True)
        export_graph(each, Path(sys.argv[1], each))
