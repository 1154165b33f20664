"""Seeded networks with weights under which they work as hard as trained ones. Needs PyTorch."""

from collections.abc import Callable, Mapping
from functools import partial

import transformers
from torch import Tensor, nn
from torchvision.models import detection, get_model

from models import small_networks

# Class scores have this spread, and the background's is this much higher. So about one in 200 of
# a detector's scores passes its threshold, as on a photograph of a few objects.
CLASS_SPREAD, BACKGROUND_LEAD, SCORE_THRESHOLD = 2.0, 8.0, 0.05
CLASSES = 91
# Of the offsets by which a proposal differs from its anchor.
PROPOSAL_SPREAD = 0.3


def hifi_gan() -> nn.Module:
    """The paper's V2."""
    config = transformers.SpeechT5HifiGanConfig(
        upsample_initial_channel=128,
        upsample_rates=[8, 8, 2, 2],
        upsample_kernel_sizes=[16, 16, 4, 4],
        normalize_before=False,
    )
    return transformers.SpeechT5HifiGan(config)


def convnext() -> nn.Module:
    """Its blocks start with a scale so small that a wrong one would not show."""
    module = get_model("convnext_tiny", stochastic_depth_prob=0)
    for name, parameter in module.named_parameters():
        if name.endswith("layer_scale"):
            nn.init.uniform_(parameter, 0.1, 0.5)
    return module


ARCHITECTURES: dict[str, Callable[[], nn.Module]] = {
    "convnext": convnext,
    "swin": partial(get_model, "swin_t"),
    "deeplab": partial(get_model, "deeplabv3_mobilenet_v3_large", weights_backbone=None),
    "unet": partial(small_networks.UNet, 2, 3, (32, 64, 128, 256), 2),
    "unet3d": partial(small_networks.UNet, 3, 1, (16, 32, 64, 128), 4),
    "espcn": small_networks.espcn,
    "edsr": small_networks.Edsr,
    "hifi-gan": hifi_gan,
    "dlrm": small_networks.Dlrm,
    "ssdlite": partial(
        detection.ssdlite320_mobilenet_v3_large,
        weights_backbone=None,
        score_thresh=SCORE_THRESHOLD,
        detections_per_img=100,
    ),
    "faster-rcnn": partial(
        detection.fasterrcnn_mobilenet_v3_large_320_fpn,
        weights_backbone=None,
        box_score_thresh=SCORE_THRESHOLD,
    ),
}


def standardize(
    module: nn.Module, run: Callable[[], object], spreads: Mapping[nn.Module, float]
) -> None:
    """Scales each layer so that its result has a spread of 1, or the one given, during `run`.

    Each batch norm takes the statistics that it then meets.
    """

    def rescale(layer: nn.Module, _: object, result: Tensor) -> Tensor:
        hooks.pop(layer).remove()
        factor = spreads.get(layer, 1) / result.std()
        for parameter in layer.parameters():
            parameter.mul_(factor)
        return result * factor

    module.requires_grad_(False).eval()
    hooks = {}
    for layer in module.modules():
        if isinstance(layer, nn.modules.conv._ConvNd | nn.Linear):
            layer.reset_parameters()
            hooks[layer] = layer.register_forward_hook(rescale)
        elif isinstance(layer, nn.BatchNorm2d):
            layer.weight.fill_(0.5)
            layer.bias.uniform_(0.5, 1.0)
            layer.train().momentum = 1.0
    run()
    module.eval()


def untrained_network(name: str, example: tuple[Tensor, ...]) -> nn.Module:
    module = ARCHITECTURES[name]()
    standardize(module, lambda: module(*example), {})
    return module


def untrained_detector(name: str, images: Tensor) -> nn.Module:
    module = ARCHITECTURES[name]()
    if isinstance(module, detection.ssd.SSD):
        classifiers = [block[-1] for block in module.head.classification_head.module_list]
        spreads = {}
    else:
        classifiers = [module.roi_heads.box_predictor.cls_score]
        spreads = {module.rpn.head.bbox_pred: PROPOSAL_SPREAD}
    standardize(module, lambda: module(images), spreads | dict.fromkeys(classifiers, CLASS_SPREAD))
    for layer in classifiers:
        layer.bias[::CLASSES] += BACKGROUND_LEAD
    return module
