"""Trains the demo's classifier with PyTorch, and writes it to classifier.onnx.

Fashion-MNIST is by Zalando Research, under the MIT licence. Debian packages it as
dataset-fashion-mnist.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import torch
from torch import nn

EPOCHS = 4
BATCH = 128
PEAK_LEARNING_RATE = 1e-2


def read_idx(path: Path) -> torch.Tensor:
    """An IDX file of bytes: three bytes of magic, the rank, big-endian extents, then the values."""
    data = gzip.decompress(path.read_bytes())
    rank = data[3]
    shape = np.frombuffer(data, ">u4", count=rank, offset=4)
    return torch.tensor(np.frombuffer(data, np.uint8, offset=4 + 4 * rank).reshape(shape))


def read_split(folder: Path, split: str) -> tuple[torch.Tensor, torch.Tensor]:
    images = read_idx(folder / f"{split}-images-idx3-ubyte.gz").unsqueeze(1) / 255
    return images, read_idx(folder / f"{split}-labels-idx1-ubyte.gz").long()


def block(inputs: int, outputs: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel_size=3, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True), nn.MaxPool2d(2)]


def train(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> None:
    steps = len(images) // BATCH
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, PEAK_LEARNING_RATE, EPOCHS * steps)
    for epoch in range(1, EPOCHS + 1):
        total_loss = 0.0
        for batch in torch.randperm(len(images)).split(BATCH)[:steps]:
            loss = nn.functional.cross_entropy(model(images[batch]), labels[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total_loss += loss.item()
        print(f"epoch {epoch}: loss {total_loss / steps:.3f}")


def accuracy(model: nn.Module, images: torch.Tensor, labels: torch.Tensor) -> float:
    with torch.no_grad():
        predictions = torch.cat([model(batch).argmax(1) for batch in images.split(BATCH)])
    return float((predictions == labels).float().mean())


def export(model: nn.Module, path: Path) -> None:
    torch.onnx.export(
        model.to(memory_format=torch.contiguous_format),
        (torch.zeros(2, 1, 28, 28),),
        path,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
        dynamo=False,
        do_constant_folding=False,  # Keeps the batch norms, for Plait to fold.
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("classifier.onnx"))
    arguments = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = nn.Sequential(*block(1, 16), *block(16, 32), nn.Flatten(), nn.Linear(32 * 7 * 7, 10))
    train(model.to(memory_format=torch.channels_last), *read_split(arguments.data, "train"))
    print(f"test accuracy: {accuracy(model.eval(), *read_split(arguments.data, 't10k')):.2%}")
    export(model, arguments.output)


if __name__ == "__main__":
    main()
