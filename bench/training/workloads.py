"""What is trained: three small networks from scratch, and four exported models."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from models.catalog import MODELS, Exported, Model
from models.inputs import Feed

# Plait's side of these is `trained_networks.hpp`.
SMALL_NETWORKS = {"mlp": "MLP", "cnn": "CNN", "gpt": "GPT"}

# So few that the loss falls within 20 steps, though the labels are made up.
BATCHES = 4


@dataclass(frozen=True)
class FineTuning:
    """Plait's `Trainer` takes the model's ONNX file."""

    title: str
    model: Model
    batch: int
    rate: float
    tokens: int = 0  # In each example.
    classes: int = 0  # Without any, it is a language model.
    lora: int = 0  # The rank of adapters on the blocks' linear layers. Without any, all trains.

    @property
    def repository(self) -> str:
        """Where the peers get the weights that the file was exported from."""
        assert isinstance(self.model.source, Exported)
        return self.model.source.identifier

    def write_data(self, folder: Path) -> None:
        count = BATCHES * self.batch
        data = self.model.inputs.make({"batch": count, "sequence": self.tokens, "past": 0})
        for name in self.model.inputs.past_names:
            del data[name]
        if self.classes:
            data["labels"] = np.random.default_rng(0).integers(self.classes, size=count)
        np.savez(folder / "data.npz", allow_pickle=False, **data)

    def read_batches(self, folder: Path) -> list[Feed]:
        with np.load(folder / "data.npz") as data:
            parts = {name: np.split(array, BATCHES) for name, array in data.items()}
        return [{name: part[index] for name, part in parts.items()} for index in range(BATCHES)]


FINE_TUNINGS = {
    "resnet18": FineTuning("ResNet-18", MODELS["resnet18"], 16, 1e-5, classes=1000),
    "mobilenetv2": FineTuning("MobileNetV2", MODELS["mobilenetv2"], 16, 1e-5, classes=1000),
    "distilbert": FineTuning("DistilBERT", MODELS["distilbert"], 16, 1e-5, tokens=128, classes=2),
    "lora": FineTuning("LoRA on SmolLM2-135M", MODELS["smollm2"], 1, 1e-4, tokens=1024, lora=8),
}
TITLES = SMALL_NETWORKS | {name: tuning.title for name, tuning in FINE_TUNINGS.items()}
