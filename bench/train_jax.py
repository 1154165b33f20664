"""Times JAX's AdamW step: a worker, as `timing.py` describes.

The networks are those of `trained_networks.py`. JAX uses a thread for each processor that it may.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from training.train_peer import first_weights, load_batches, make_parser, serve_steps

HEADS, LAYERS = 4, 4
# PyTorch's defaults.
RATE, DECAY, FIRST_BETA, SECOND_BETA, EPSILON = 1e-3, 1e-2, 0.9, 0.999, 1e-8
NORM_EPSILON = 1e-5

Weights = dict[str, jax.Array]
Examples = tuple[jax.Array, jax.Array]
Network = Callable[[Weights, jax.Array], jax.Array]


def linear(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def layer_norm(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    centred = x - x.mean(-1, keepdims=True)
    scale = jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + NORM_EPSILON)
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


class State(NamedTuple):
    weights: Weights
    first_moments: Weights
    second_moments: Weights
    steps: jax.Array


def loss_of(weights: Weights, network: Network, examples: Examples) -> jax.Array:
    inputs, labels = examples
    logarithms = jax.nn.log_softmax(network(weights, inputs))
    return -jnp.take_along_axis(logarithms, labels.reshape(-1, 1), axis=-1).mean()


def step(network: Network, state: State, examples: Examples) -> tuple[State, jax.Array]:
    loss, gradients = jax.value_and_grad(loss_of)(state.weights, network, examples)
    after = State({}, {}, {}, state.steps + 1)
    rate = RATE / (1 - FIRST_BETA**after.steps)
    correction = jax.lax.rsqrt(1 - SECOND_BETA**after.steps)
    for name, gradient in gradients.items():
        first = FIRST_BETA * state.first_moments[name] + (1 - FIRST_BETA) * gradient
        second = SECOND_BETA * state.second_moments[name] + (1 - SECOND_BETA) * gradient**2
        change = rate * first / (jnp.sqrt(second) * correction + EPSILON)
        after.weights[name] = state.weights[name] * (1 - RATE * DECAY) - change
        after.first_moments[name], after.second_moments[name] = first, second
    return after, loss


def main() -> None:
    arguments = make_parser(__doc__).parse_args()
    # Each step's loss is read at once, so handing the step to another thread only adds a wait.
    jax.config.update("jax_cpu_enable_async_dispatch", False)

    weights = jax.tree.map(jnp.array, first_weights(arguments.folder))
    moments = (jax.tree.map(jnp.zeros_like, weights) for _ in range(2))
    state = State(weights, next(moments), next(moments), jnp.zeros(()))
    compiled = jax.jit(partial(step, NETWORKS[arguments.network]), donate_argnums=0)

    def train(examples: Examples) -> float:
        nonlocal state
        state, loss = compiled(state, examples)
        return float(loss)

    serve_steps(train, jax.tree.map(jnp.array, load_batches(arguments.folder)))


if __name__ == "__main__":
    main()
