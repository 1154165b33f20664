"""The exported models of `workloads.py`, in JAX. Images have their channels last."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.flax import load_file

from training.convolutional import read_network, run_network
from training.jax_networks import Weights, layer_norm, linear
from training.worker import first_adapters
from training.workloads import FineTuning

Batch = dict[str, jax.Array]
BERT_EPSILON = 1e-12


@dataclass(frozen=True)
class Trained:
    # From all the weights and a batch, to a row of logits for each label, and the labels.
    predict: Callable[[Weights, Batch], tuple[jax.Array, jax.Array]]
    weights: Weights
    frozen: Weights = field(default_factory=dict)


def depthwise(x: jax.Array, weight: jax.Array, stride: int, pad: int) -> jax.Array:
    """As a sum of shifted images: XLA's gradient of a grouped convolution is far slower."""
    x = jnp.pad(x, ((0, 0), (pad, pad), (pad, pad), (0, 0)))
    size = len(weight)
    reach = x.shape[1] - size + 1
    taps = (
        x[:, row : row + reach : stride, column : column + reach : stride] * weight[row, column, 0]
        for row, column in np.ndindex(size, size)
    )
    return reduce(jnp.add, taps)


def convolve(x: jax.Array, weight: jax.Array, bias: jax.Array, **attributes: Any) -> jax.Array:
    strides, pad = attributes["strides"], attributes["pads"][0]
    if attributes["group"] > 1:
        return depthwise(x, weight, strides[0], pad) + bias
    if len(weight) == 1:
        return x[:, :: strides[0], :: strides[1]] @ weight[0, 0] + bias
    layouts, pads = ("NHWC", "HWIO", "NHWC"), [(pad, pad)] * 2
    return jax.lax.conv_general_dilated(x, weight, strides, pads, dimension_numbers=layouts) + bias


def max_pool(
    x: jax.Array, kernel_shape: Sequence[int], strides: Sequence[int], pads: Sequence[int], **_: Any
) -> jax.Array:
    padding = [(pad, pad) for pad in (0, *pads[:2], 0)]
    window, steps = (1, *kernel_shape, 1), (1, *strides, 1)
    return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, window, steps, padding)


OPS: dict[str, Callable[..., Any]] = {
    "Add": jnp.add,
    "Clip": lambda x, *_: jax.nn.relu6(x),
    "Constant": lambda value: value,
    "Conv": convolve,
    "Flatten": lambda x, axis: x,
    "Gemm": lambda x, weight, bias, **_: x @ weight + bias,
    "GlobalAveragePool": lambda x: x.mean((1, 2)),
    "MaxPool": max_pool,
    "Relu": jax.nn.relu,
}


def image_classifier(tuning: FineTuning) -> Trained:
    layers, arrays = read_network(tuning.model.path())

    def predict(weights: Weights, batch: Batch) -> tuple[jax.Array, jax.Array]:
        return run_network(layers, OPS, weights, batch["input"]), batch["labels"]

    weights = {
        name: jnp.array(array.transpose(2, 3, 1, 0) if array.ndim == 4 else array.T)
        for name, array in arrays.items()
    }
    return Trained(predict, weights)


def download(tuning: FineTuning) -> tuple[dict[str, Any], Weights]:
    """The configuration, and the weights in f32, with each layer's inputs on the first axis."""
    configuration = json.loads(Path(hf_hub_download(tuning.repository, "config.json")).read_text())
    stored = load_file(hf_hub_download(tuning.repository, "model.safetensors"))
    weights = {
        name.split(".", 1)[1] if name.startswith(("model.", "distilbert.")) else name: (
            array if "embed" in name else array.T
        ).astype(jnp.float32)
        for name, array in stored.items()
    }
    return configuration, weights


def bert_block(weights: Weights, name: str, x: jax.Array, mask: jax.Array, heads: int) -> jax.Array:
    """With a row of `x` for each token."""
    query, key, value = (
        linear(weights, f"{name}.attention.{part}_lin", x).reshape(*mask.shape, heads, -1)
        for part in "qkv"
    )
    mixed = jax.nn.dot_product_attention(query, key, value, mask=mask[:, None, None] != 0)
    x += linear(weights, f"{name}.attention.out_lin", mixed.reshape(x.shape))
    x = layer_norm(weights, f"{name}.sa_layer_norm", x, BERT_EPSILON)
    hidden = jax.nn.gelu(linear(weights, f"{name}.ffn.lin1", x), approximate=False)
    x += linear(weights, f"{name}.ffn.lin2", hidden)
    return layer_norm(weights, f"{name}.output_layer_norm", x, BERT_EPSILON)


def text_classifier(tuning: FineTuning) -> Trained:
    configuration, pretrained = download(tuning)

    def predict(weights: Weights, batch: Batch) -> tuple[jax.Array, jax.Array]:
        tokens, mask = batch["input_ids"], batch["attention_mask"]
        length = tokens.shape[1]
        x = weights["embeddings.word_embeddings.weight"][tokens]
        x += weights["embeddings.position_embeddings.weight"][:length]
        x = layer_norm(weights, "embeddings.LayerNorm", x.reshape(tokens.size, -1), BERT_EPSILON)
        for layer in range(configuration["n_layers"]):
            x = bert_block(weights, f"transformer.layer.{layer}", x, mask, configuration["n_heads"])
        pooled = jax.nn.relu(linear(weights, "pre_classifier", x[::length]))
        return linear(weights, "classifier", pooled), batch["labels"]

    return Trained(predict, pretrained)


def llama(configuration: dict[str, Any], weights: Weights, tokens: jax.Array) -> jax.Array:
    """The last states, with a row for each token."""
    head_size = configuration["hidden_size"] // configuration["num_attention_heads"]
    frequencies = float(configuration["rope_theta"]) ** -(np.arange(0, head_size, 2) / head_size)
    angles = np.arange(tokens.shape[1])[:, None, None] * frequencies
    cosines, sines = np.cos(angles, dtype=np.float32), np.sin(angles, dtype=np.float32)

    def rotate(x: jax.Array) -> jax.Array:
        first, second = jnp.split(x, 2, axis=-1)
        halves = (first * cosines - second * sines, second * cosines + first * sines)
        return jnp.concatenate(halves, axis=-1)

    def norm(name: str, x: jax.Array) -> jax.Array:
        mean_square = jnp.square(x).mean(-1, keepdims=True) + configuration["rms_norm_eps"]
        return x * jax.lax.rsqrt(mean_square) * weights[f"{name}.weight"]

    def project(name: str, x: jax.Array) -> jax.Array:
        base, down, up = (weights[f"{name}_proj.{part}"] for part in ("weight", "lora_A", "lora_B"))
        return x @ base + x @ down @ up

    x = weights["embed_tokens.weight"][tokens.ravel()]
    for name in (f"layers.{layer}" for layer in range(configuration["num_hidden_layers"])):
        normed = norm(f"{name}.input_layernorm", x)
        query, key, value = (
            project(f"{name}.self_attn.{part}", normed).reshape(*tokens.shape, -1, head_size)
            for part in "qkv"
        )
        mixed = jax.nn.dot_product_attention(rotate(query), rotate(key), value, is_causal=True)
        x += project(f"{name}.self_attn.o", mixed.reshape(x.shape))
        normed = norm(f"{name}.post_attention_layernorm", x)
        gate, up = (project(f"{name}.mlp.{part}", normed) for part in ("gate", "up"))
        x += project(f"{name}.mlp.down", jax.nn.silu(gate) * up)
    return norm("norm", x)


def adapted_language_model(tuning: FineTuning, folder: Path) -> Trained:
    configuration, frozen = download(tuning)

    def predict(weights: Weights, batch: Batch) -> tuple[jax.Array, jax.Array]:
        tokens = batch["input_ids"]
        states = llama(configuration, weights, tokens).reshape(*tokens.shape, -1)[:, :-1]
        return states.reshape(-1, states.shape[-1]) @ weights["embed_tokens.weight"].T, tokens[
            :, 1:
        ]

    adapters = {name: jnp.array(array.T) for name, array in first_adapters(folder).items()}
    return Trained(predict, adapters, frozen)
