"""Builds the exported models as PyTorch modules. Needs PyTorch: `prepare.py` provides it."""

from collections.abc import Callable, Sequence

import timm
import torch
import torchvision
import transformers

from models.catalog import Exported
from models.inputs import BATCH, PICTURES, TRACED_SIZE, Axes, Inputs
from models.untrained import untrained_detector, untrained_network

DETECTIONS = ("boxes", "scores", "labels")


class Network(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """A module as exporters want it: from tensors to a flat tuple of tensors, which have names."""

    def __init__(
        self,
        module: torch.nn.Module,
        call: Callable[..., Sequence[torch.Tensor]],
        output_names: Sequence[str] = ("logits",),
        output_axes: Axes = BATCH,
    ) -> None:
        super().__init__()
        self.module = module
        self.call = call
        self.output_names = output_names
        self.output_axes = output_axes
        self.eval()

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.call(self.module, *tensors))


def example(inputs: Inputs) -> tuple[torch.Tensor, ...]:
    return tuple(map(torch.from_numpy, inputs.make(TRACED_SIZE).values()))


def batch_norms(module: torch.nn.Module) -> list[torch.nn.BatchNorm2d]:
    return [layer for layer in module.modules() if isinstance(layer, torch.nn.BatchNorm2d)]


def randomize(module: torch.nn.Module, inputs: Inputs) -> None:
    """Gives an untrained network weights under which a wrong kernel shows in the logits.

    With the default statistics the signal dies out within a few layers and the logits are the
    last bias. So each batch norm gets the statistics of real activations, perturbed.
    """
    module.requires_grad_(False)
    norms = batch_norms(module)
    for norm in norms:
        norm.weight.uniform_(0.5, 1.5)
        norm.bias.uniform_(0.0, 1.0)
        norm.momentum = 1.0
    module.train()(*example(inputs))
    for norm in norms:
        norm.running_mean.add_(0.1 * torch.randn_like(norm.running_mean) * norm.running_var.sqrt())
        norm.running_var.mul_(torch.empty_like(norm.running_var).uniform_(0.8, 1.25))
    for layer in module.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.reset_parameters()


def pretrained(loader: str, identifier: str) -> torch.nn.Module:
    return getattr(transformers, loader).from_pretrained(identifier, dtype=torch.float32)


def detect(detector: torch.nn.Module, *pixels_and_mask: torch.Tensor) -> list[torch.Tensor]:
    result = detector(*pixels_and_mask)
    return [result.logits, result.pred_boxes]


def main_result(module: torch.nn.Module, *tensors: torch.Tensor) -> list[torch.Tensor]:
    result = module(*tensors)
    return [result["out"] if isinstance(result, dict) else result]


def detections(detector: torch.nn.Module, image: torch.Tensor) -> list[torch.Tensor]:
    """Ordered by place and class. By score, two runtimes' rounding would swap some of them."""
    (found,) = detector([image])
    order = (found["boxes"].sum(1) + found["labels"]).sort().indices
    return [found[name][order] for name in DETECTIONS]


def transcribe(
    whisper: torch.nn.Module, tokens: torch.Tensor, audio: torch.Tensor
) -> list[torch.Tensor]:
    # Without a mask, Transformers looks for packed sequences by an op that cannot be exported.
    text = {"decoder_input_ids": tokens, "decoder_attention_mask": torch.ones_like(tokens)}
    return [whisper(**text, encoder_outputs=(audio,), use_cache=False).logits]


def translate(translator: torch.nn.Module, *tensors: torch.Tensor) -> list[torch.Tensor]:
    """The encoder, and the decoder on the whole target at once."""
    tokens, mask, target = tensors
    return [translator(tokens, mask, target, torch.ones_like(target), use_cache=False).logits]


def continue_text(decoder: torch.nn.Module, *tensors: torch.Tensor) -> list[torch.Tensor]:
    """The logits, and then each layer's keys and values with the new tokens' among them."""
    tokens, mask, positions, *past = tensors
    cache = transformers.DynamicCache()
    for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
        cache.update(keys, values, layer)
    result = decoder(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache)
    return [result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))]


def build(source: Exported, inputs: Inputs) -> Network:
    torch.manual_seed(0)
    name = source.identifier
    match source.kind:
        case "timm":
            return Network(timm.create_model(name, pretrained=True), lambda net, x: [net(x)])
        case "torchvision":
            module = torchvision.models.get_model(name, weights=None)
            randomize(module, inputs)
            return Network(module, lambda net, x: [net(x)])
        case "untrained":
            return Network(untrained_network(name, example(inputs)), main_result, ["output"])
        case "untrained detector":
            pictures = torch.from_numpy(PICTURES.make(TRACED_SIZE)["input"])
            module = untrained_detector(name, 0.5 + pictures / 4)
            return Network(module, detections, DETECTIONS, {0: "detections"})
        case "lstm":
            module = torch.nn.LSTM(128, 256, num_layers=2, batch_first=True)
            return Network(module, lambda net, x: [net(x)[0]], ["states"])
        case "image classifier":
            module = pretrained("AutoModelForImageClassification", name)
            return Network(module, lambda net, x: [net(x).logits])
        case "image encoder":
            module = pretrained("AutoModel", name)
            return Network(module, lambda net, x: [net(x).last_hidden_state], ["last_hidden_state"])
        case "text classifier":
            module = pretrained("AutoModelForSequenceClassification", name)
            return Network(module, lambda net, tokens, mask: [net(tokens, mask).logits])
        case "detector":
            module = pretrained("AutoModelForObjectDetection", name)
            return Network(module, detect, ["logits", "pred_boxes"])
        case "translator":
            return Network(pretrained("AutoModelForSeq2SeqLM", name), translate)
        case "speech recognizer":
            return Network(pretrained("AutoModelForCTC", name), lambda net, x: [net(x).logits])
        case "speech encoder":
            module = pretrained("AutoModelForSpeechSeq2Seq", name).get_encoder()
            return Network(module, lambda net, x: [net(x).last_hidden_state], ["last_hidden_state"])
        case "speech decoder":
            return Network(pretrained("AutoModelForSpeechSeq2Seq", name), transcribe)
        case "language model":
            present = [name.replace("past_key_values", "present") for name in inputs.past_names]
            module = pretrained("AutoModelForCausalLM", name)
            return Network(module, continue_text, ["logits", *present])
