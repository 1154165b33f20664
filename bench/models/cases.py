"""What is timed, as data: a model, and the size of its inputs."""

from dataclasses import dataclass, replace

from models.catalog import MODELS, Model
from models.inputs import Size


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    model: Model
    size: Size

    @property
    def decodes(self) -> bool:
        return self.size.get("past", 0) > 0

    def at_batch(self, batch: int) -> "Case":
        return replace(self, size={**self.size, "batch": batch})


def case(name: str, title: str, model: str = "", **size: int) -> Case:
    return Case(name, title, MODELS[model or name], {"batch": 1, **size})


DECODING = case("distilgpt2-decode", "distilgpt2, decoding", "distilgpt2", sequence=1, past=128)

# These are also timed with `fast`, and at a larger batch.
CORE = (
    case("resnet18", "ResNet-18"),
    case("resnet50", "ResNet-50"),
    case("mobilenetv2", "MobileNetV2"),
    case("efficientnet-b0", "EfficientNet-B0"),
    case("vit-base", "ViT-base"),
    case("dinov2", "DINOv2-small"),
    case("whisper-encoder", "Whisper-tiny's encoder"),
    case("wav2vec2", "wav2vec2-base, 3 s", samples=48000),
    case("piper", "Piper, two words", sequence=18),
    case("minilm-16", "MiniLM, 16 tokens", "minilm", sequence=16),
    case("minilm-128", "MiniLM, 128 tokens", "minilm", sequence=128),
    case("distilgpt2-128", "distilgpt2, 128 tokens", "distilgpt2", sequence=128, past=0),
    DECODING,
    case("t5", "T5-small", sequence=128, target=32),
    case("lstm", "LSTM", sequence=128),
)

SUITE = (
    *CORE,
    case("convnext", "ConvNeXt-tiny"),
    case("swin", "Swin-tiny"),
    case("deeplab", "DeepLabV3, 512 by 512", height=512, width=512),
    case("unet", "U-Net, 192 by 256", height=192, width=256),
    case("unet3d", "3-D U-Net", slices=32, rows=64, columns=64),
    case("ssdlite", "SSDlite", height=480, width=640),
    case("faster-rcnn", "Faster R-CNN", height=480, width=640),
    case("espcn", "ESPCN, 360p", height=360, width=640),
    case("edsr", "EDSR, 96 by 128", height=96, width=128),
    case("hifi-gan", "HiFi-GAN, 200 frames", sequence=200),
    case("dlrm", "DLRM, 256 users", batch=256),
)

ONE_FOR_EACH_FILE = tuple({each.model.name: each for each in SUITE if not each.decodes}.values())

EXPORTED = tuple(each for each in SUITE if each.model.name in ("minilm", "resnet18"))

QUANTIZED = (
    case("minilm-int8", "MiniLM, dynamic int8", sequence=128),
    case("resnet50-int8", "ResNet-50, QDQ int8"),
)

# Plait runs it with int8 weights, and the peer in f32.
NARROW_DECODING = replace(DECODING, name="distilgpt2-int8", title="distilgpt2, int8 weights")
