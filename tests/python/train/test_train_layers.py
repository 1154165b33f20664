"""Layers whose gradient `plait train` takes by a shorter way than their spelling."""

import re

import numpy as np
import pytest

from training_runs import assert_weights, cross_entropy, descend, normal, save, train

ONE_STEP = "--optimizer sgd --lr 0.5 --no-shuffle --batch 4 --steps 1"


@pytest.mark.parametrize(("highest", "slope_at_bounds"), [(6, 0), (5, 0.5)])
def test_relu6_has_no_slope_at_its_bounds_and_another_clip_has_half(
    command, highest, slope_at_bounds
):
    x = np.tile(np.array([-1, 0, 2, highest, 7], "f4"), (4, 1))
    weights = {"w": np.ones(5, "f4"), "b": np.zeros(5, "f4"), "low": 0, "high": highest}
    body = "z = Mul(x, w) shifted = Add(z, b) out = Clip(shifted, low, high)"
    save("float[n, 5] x", body, weights, x=x, y=np.full((4, 5), -1, "f4"))
    command(*train(f"{ONE_STEP} --loss mse"))
    slopes = np.array([0, slope_at_bounds, 1, slope_at_bounds, 0])
    assert_weights({"b": -0.5 * slopes * 2 * (np.clip(x[0], 0, highest) + 1) / 5})


def test_the_bound_of_a_relu6_trains_if_it_is_named(command):
    x = np.tile(np.array([-1, 2, 7], "f4"), (4, 1))
    body = "out = Clip(x, low, high)"
    save("float[n, 3] x", body, {"low": 0, "high": 6}, x=x, y=np.zeros((4, 3), "f4"))
    command(*train(f"{ONE_STEP} --loss mse --only high"))
    assert_weights({"high": 6 - 0.5 * 2 * 6 / 3})


@pytest.mark.parametrize(("norm_axis", "runs_for_all_tokens"), [(2, False), (1, True)])
def test_a_last_layer_trains_on_just_the_token_that_is_read(
    command, monkeypatch, norm_axis, runs_for_all_tokens
):
    x, labels = normal(4, 7, 3), np.array([0, 4, 2, 1])
    weights = {"up": normal(3, 11), "down": normal(11, 5)}
    body = f"""wide = MatMul(x, up) gate = Sigmoid(wide) z = MatMul(gate, down)
        normal = LogSoftmax<axis = {norm_axis}>(z) first = Constant<value_int = 0>()
        token = Gather<axis = 1>(normal, first) out = Tanh(token)"""
    save("float[n, 7, 3] x", body, weights, x=x, y=labels)
    monkeypatch.setenv("PLAIT_DEBUG", "2")
    monkeypatch.setenv("PLAIT_CACHE_MIB", "0")
    graph = command(*train(ONE_STEP)).stderr
    assert bool(re.search(r"f32\[4, 7, 11\]", graph)) == runs_for_all_tokens

    def loss(v):
        z = 1 / (1 + np.exp(-x @ v["up"])) @ v["down"]
        normal = z - np.log(np.exp(z).sum(norm_axis, keepdims=True))
        return cross_entropy(np.tanh(normal[:, 0]), labels)

    assert_weights(descend(loss, weights, 0.5))
