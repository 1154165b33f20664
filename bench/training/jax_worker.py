"""Times JAX's AdamW step: a worker, as `timing.py` describes.

JAX uses a thread for each processor that it may.
"""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp

from training import jax_models
from training.jax_models import Batch, Trained
from training.jax_networks import NETWORKS, Weights
from training.worker import first_weights, load_batches, make_parser, serve_batches
from training.workloads import FINE_TUNINGS, FineTuning

# PyTorch's defaults.
RATE, DECAY, FIRST_BETA, SECOND_BETA, EPSILON = 1e-3, 1e-2, 0.9, 0.999, 1e-8


class State(NamedTuple):
    weights: Weights
    first_moments: Weights
    second_moments: Weights
    steps: jax.Array


def step(
    trained: Trained, rate: float, state: State, frozen: Weights, batch: Batch
) -> tuple[State, jax.Array]:
    def loss_of(weights: Weights) -> jax.Array:
        logits, labels = trained.predict(frozen | weights, batch)
        chosen = jnp.take_along_axis(logits, labels.reshape(-1, 1), axis=-1)
        return jax.nn.logsumexp(logits, axis=-1).mean() - chosen.mean()

    loss, gradients = jax.value_and_grad(loss_of)(state.weights)
    after = State({}, {}, {}, state.steps + 1)
    corrected_rate = rate / (1 - FIRST_BETA**after.steps)
    correction = jax.lax.rsqrt(1 - SECOND_BETA**after.steps)
    for name, gradient in gradients.items():
        first = FIRST_BETA * state.first_moments[name] + (1 - FIRST_BETA) * gradient
        second = SECOND_BETA * state.second_moments[name] + (1 - SECOND_BETA) * gradient**2
        change = corrected_rate * first / (jnp.sqrt(second) * correction + EPSILON)
        after.weights[name] = state.weights[name] * (1 - rate * DECAY) - change
        after.first_moments[name], after.second_moments[name] = first, second
    return after, loss


def small_network(name: str, folder: Path) -> tuple[Trained, list[Batch]]:
    def predict(weights: Weights, batch: Batch) -> tuple[jax.Array, jax.Array]:
        return NETWORKS[name](weights, batch["inputs"]), batch["labels"]

    batches = [{"inputs": inputs, "labels": labels} for inputs, labels in load_batches(folder)]
    weights = jax.tree.map(jnp.array, first_weights(folder))
    return Trained(predict, weights), jax.tree.map(jnp.array, batches)


def exported_model(tuning: FineTuning, folder: Path) -> tuple[Trained, list[Batch]]:
    batches = jax.tree.map(
        lambda array: jnp.array(array.transpose(0, 2, 3, 1) if array.ndim == 4 else array),
        tuning.read_batches(folder),
    )
    if tuning.lora:
        return jax_models.adapted_language_model(tuning, folder), batches
    classifier = jax_models.text_classifier if tuning.tokens else jax_models.image_classifier
    return classifier(tuning), batches


def main() -> None:
    arguments = make_parser(__doc__).parse_args()
    # Each step's loss is read at once, so handing the step to another thread only adds a wait.
    jax.config.update("jax_cpu_enable_async_dispatch", False)

    if tuning := FINE_TUNINGS.get(arguments.network):
        trained, batches = exported_model(tuning, arguments.folder)
    else:
        trained, batches = small_network(arguments.network, arguments.folder)
    moments = (jax.tree.map(jnp.zeros_like, trained.weights) for _ in range(2))
    state = State(trained.weights, next(moments), next(moments), jnp.zeros(()))
    compiled = jax.jit(partial(step, trained, tuning.rate if tuning else RATE), donate_argnums=0)

    def train(batch: Batch) -> float:
        nonlocal state
        state, loss = compiled(state, trained.frozen, batch)
        return float(loss)

    serve_batches(train, batches, arguments.steps)


if __name__ == "__main__":
    main()
