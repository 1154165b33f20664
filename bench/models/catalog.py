"""The models that are checked and timed, as data: where each comes from and what it is fed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.cache import cache_folder
from models import inputs

EXPORTERS = ("torchscript", "dynamo")
UNTRAINED = ("torchvision", "lstm", "untrained", "untrained detector")


@dataclass(frozen=True)
class Exported:
    """A PyTorch module, which `networks.py` builds. The last four kinds are untrained."""

    kind: Literal[
        "timm",
        "image classifier",
        "image encoder",
        "text classifier",
        "detector",
        "speech recognizer",
        "speech encoder",
        "speech decoder",
        "language model",
        "translator",
        "torchvision",
        "lstm",
        "untrained",
        "untrained detector",
    ]
    identifier: str


@dataclass(frozen=True)
class Published:
    """An ONNX file on Hugging Face, as it is."""

    repository: str
    file: str


@dataclass(frozen=True)
class Converted:
    """Another model's first file, narrowed by ONNX Runtime's tools."""

    original: str
    form: Literal["dynamic int8", "qdq int8", "f16"]


@dataclass(frozen=True)
class Model:
    name: str
    source: Exported | Published | Converted
    inputs: inputs.Inputs

    @property
    def has_random_weights(self) -> bool:
        return isinstance(self.source, Exported) and self.source.kind in UNTRAINED

    def exporter_for(self, wanted: str) -> str:
        """Some models have one file: those not exported, the LSTM, which dynamo unrolls, T5,
        whose attention dynamo cannot decompose, and the detectors that torchvision has prepared
        for TorchScript alone."""
        kind = self.source.kind if isinstance(self.source, Exported) else None
        has_choice = kind not in (None, "lstm", "translator", "untrained detector")
        return wanted if has_choice else EXPORTERS[0]

    def path(self, exporter: str = EXPORTERS[0]) -> Path:
        exporter = self.exporter_for(exporter)
        stem = self.name if exporter == EXPORTERS[0] else f"{self.name}-{exporter}"
        return cache_folder() / "models" / f"{stem}.onnx"


WHISPER = "openai/whisper-tiny"
# "Once upon a time, there was a"
GPT2_PROMPT = (7454, 2402, 257, 640, 11, 612, 373, 257)
SMOLLM2_PROMPT = (6403, 1980, 253, 655, 28, 665, 436, 253)

MODELS = {
    model.name: model
    for model in (
        Model("resnet18", Exported("timm", "resnet18.a1_in1k"), inputs.IMAGES),
        Model("resnet50", Exported("timm", "resnet50.a1_in1k"), inputs.IMAGES),
        Model("resnet50-int8", Converted("resnet50", "qdq int8"), inputs.IMAGES),
        Model("mobilenetv2", Exported("torchvision", "mobilenet_v2"), inputs.IMAGES),
        Model("efficientnet-b0", Exported("torchvision", "efficientnet_b0"), inputs.IMAGES),
        Model(
            "vit-base", Exported("image classifier", "google/vit-base-patch16-224"), inputs.IMAGES
        ),
        Model("dinov2", Exported("image encoder", "facebook/dinov2-small"), inputs.IMAGES),
        Model("detr", Exported("detector", "facebook/detr-resnet-50"), inputs.PADDED_IMAGES),
        Model(
            "minilm",
            Published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
            inputs.TYPED_SENTENCES,
        ),
        Model("minilm-int8", Converted("minilm", "dynamic int8"), inputs.TYPED_SENTENCES),
        Model("minilm-f16", Converted("minilm", "f16"), inputs.TYPED_SENTENCES),
        Model(
            "distilbert",
            Exported(
                "text classifier", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
            ),
            inputs.SENTENCES,
        ),
        Model(
            "distilgpt2",
            Exported("language model", "distilbert/distilgpt2"),
            inputs.decoder_inputs(layers=6, heads=12, head_size=64, prompt=GPT2_PROMPT),
        ),
        # Llama's architecture: rotary embeddings, and nine query heads in three groups.
        Model(
            "smollm2",
            Exported("language model", "HuggingFaceTB/SmolLM2-135M-Instruct"),
            inputs.decoder_inputs(layers=30, heads=3, head_size=64, prompt=SMOLLM2_PROMPT),
        ),
        Model("t5", Exported("translator", "google-t5/t5-small"), inputs.TRANSLATIONS),
        Model("lstm", Exported("lstm", "two layers of 256"), inputs.SERIES),
        Model(
            "wav2vec2", Exported("speech recognizer", "facebook/wav2vec2-base-960h"), inputs.SOUNDS
        ),
        Model("whisper-encoder", Exported("speech encoder", WHISPER), inputs.SPECTROGRAMS),
        Model("whisper-decoder", Exported("speech decoder", WHISPER), inputs.TRANSCRIPTS),
        Model(
            "piper",
            Published(
                "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
            ),
            inputs.PHONEMES,
        ),
        Model("convnext", Exported("untrained", "convnext"), inputs.IMAGES),
        Model("swin", Exported("untrained", "swin"), inputs.IMAGES),
        Model("deeplab", Exported("untrained", "deeplab"), inputs.PICTURES),
        Model("unet", Exported("untrained", "unet"), inputs.PICTURES),
        Model("unet3d", Exported("untrained", "unet3d"), inputs.VOLUMES),
        Model("espcn", Exported("untrained", "espcn"), inputs.PICTURES),
        Model("edsr", Exported("untrained", "edsr"), inputs.PICTURES),
        Model("hifi-gan", Exported("untrained", "hifi-gan"), inputs.MEL_FRAMES),
        Model("dlrm", Exported("untrained", "dlrm"), inputs.USERS),
        Model("ssdlite", Exported("untrained detector", "ssdlite"), inputs.PHOTOGRAPH),
        Model("faster-rcnn", Exported("untrained detector", "faster-rcnn"), inputs.PHOTOGRAPH),
    )
}
