"""The networks of `trained_networks.py`, in JAX."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

HEADS, LAYERS = 4, 4

Weights = dict[str, jax.Array]
Network = Callable[[Weights, jax.Array], jax.Array]


def linear(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def layer_norm(weights: Weights, name: str, x: jax.Array, epsilon: float = 1e-5) -> jax.Array:
    centred = x - x.mean(-1, keepdims=True)
    scale = jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + epsilon)
    return centred * scale * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def convolve_and_pool(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    layouts = ("NHWC", "HWIO", "NHWC")
    kernel = weights[f"{name}.weight"]
    x = jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layouts)
    x = jax.nn.relu(x + weights[f"{name}.bias"])
    # A step is a fifth shorter so than with `reduce_window`.
    batch, height, width, channels = x.shape
    return x.reshape(batch, height // 2, 2, width // 2, 2, channels).max((2, 4))


def mlp(weights: Weights, x: jax.Array) -> jax.Array:
    for name in ("first", "second"):
        x = jax.nn.relu(linear(weights, name, x))
    return linear(weights, "head", x)


def cnn(weights: Weights, x: jax.Array) -> jax.Array:
    for name in ("first", "second"):
        x = convolve_and_pool(weights, name, x)
    return linear(weights, "head", jax.nn.relu(linear(weights, "dense", x.reshape(len(x), -1))))


def block(weights: Weights, name: str, x: jax.Array, batch: int) -> jax.Array:
    """With a row of `x` for each token."""
    normed = layer_norm(weights, f"{name}.attention_norm", x)
    parts = jnp.split(linear(weights, f"{name}.projections", normed), 3, axis=-1)
    query, key, value = (part.reshape(batch, len(x) // batch, HEADS, -1) for part in parts)
    mixed = jax.nn.dot_product_attention(query, key, value, is_causal=True)
    x = x + linear(weights, f"{name}.output", mixed.reshape(x.shape))
    hidden = linear(weights, f"{name}.up", layer_norm(weights, f"{name}.mlp_norm", x))
    return x + linear(weights, f"{name}.down", jax.nn.gelu(hidden, approximate=False))


def gpt(weights: Weights, tokens: jax.Array) -> jax.Array:
    x = (weights["tokens.weight"][tokens] + weights["positions"]).reshape(tokens.size, -1)
    for layer in range(LAYERS):
        x = block(weights, f"blocks.{layer}", x, len(tokens))
    return linear(weights, "head", layer_norm(weights, "norm", x))


NETWORKS: dict[str, Network] = {"mlp": mlp, "cnn": cnn, "gpt": gpt}
