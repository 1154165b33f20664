"""`checkpoint` changes the memory that a gradient takes, and nothing else."""

import os
import re
import subprocess
import sys

import numpy as np
import onnxruntime
import plait as pl
import pytest

from onnx_models import parse


def noise(*shape, seed=0):
    return pl.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32))


W, X = noise(3, 3), noise(4, 3)


def layer(w, x):
    return pl.sin(x @ w) * x


def plain(f):
    return f


def with_trees(wrap, w):
    def block(state, *, times):
        y = layer(state["w"], state["pair"][0])
        return {"y": y * times, "where": pl.argmax(y, axis=1), "same": state["pair"][1]}

    out = wrap(block)({"w": w, "pair": (X, w * 2)}, times=3)
    return pl.sum(out["y"]) + pl.sum(out["same"] * w) * pl.sum(out["where"])


def with_captures(wrap, w):
    square = w @ w
    return pl.sum(wrap(lambda x: layer(square, layer(w, x)))(X) * wrap(lambda: pl.sum(w))())


def with_draws(wrap, w):
    drop = wrap(lambda key, x: layer(w, x * (pl.uniform(key, x.shape) < 0.5)))
    return pl.sum(drop(pl.random_key(1), drop(pl.random_key(2), X)))


def nested(wrap, w):
    return pl.sum(wrap(lambda x: wrap(layer)(w, wrap(layer)(w, x)))(X))


def in_a_scan(wrap, w):
    last, rows = pl.scan(lambda x, row: (wrap(layer)(w, x + row), row * x), X[0], X)
    return pl.sum(last) + pl.sum(rows)


def around_a_scan(wrap, w):
    return pl.sum(wrap(lambda x: pl.scan(lambda y, row: (layer(w, y + row), None), x, X)[0])(X[0]))


def in_a_branch(wrap, w):
    return pl.sum(pl.cond(pl.sum(w * w) > 0, lambda: wrap(layer)(w, X), lambda: X))


def under_vmap(wrap, w):
    return pl.sum(pl.vmap(wrap(lambda row: layer(w, row)))(X))


def under_jvp(wrap, w):
    value, tangent = pl.jvp(lambda v: wrap(layer)(v, X), w, W * W)
    return pl.sum(value * tangent)


def under_grad(wrap, w):
    return pl.sum(pl.grad(lambda v: pl.sum(wrap(layer)(v, wrap(layer)(v, X))))(w) ** 2)


def over_lanes_of_grad(wrap, w):
    return pl.sum(pl.vmap(lambda x: pl.grad(lambda v: pl.sum(wrap(layer)(v, x)))(w))(X) ** 2)


@pytest.mark.parametrize(
    "loss",
    [
        with_trees,
        with_captures,
        with_draws,
        nested,
        in_a_scan,
        around_a_scan,
        in_a_branch,
        under_vmap,
        under_jvp,
        under_grad,
        over_lanes_of_grad,
    ],
)
def test_values_and_gradients_are_those_of_the_function(loss):
    found, expected = (
        pl.jit(pl.value_and_grad(lambda w, wrap=wrap: loss(wrap, w)))(W)
        for wrap in (pl.checkpoint, plain)
    )
    assert np.abs(np.asarray(expected[1])).max() > 0.1
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def test_the_history_of_lazy_tensors_leads_through_it():
    w = noise(3, 3)
    found, expected = (pl.gradients(pl.sum(f(w, X)), w) for f in (pl.checkpoint(layer), layer))
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_parameter_that_is_not_reached_gets_no_update():
    first = pl.checkpoint(lambda p: (layer(p["used"], X), p["idle"] * 2))
    params = {"used": W, "idle": noise(3)}
    gradients = pl.grad(lambda p: pl.sum(first(p)[0]))(params)
    adamw = pl.nn.AdamW(weight_decay=0.5)
    after = pl.nn.update(adamw, pl.nn.make_train_state(adamw, params), gradients).parameters
    np.testing.assert_array_equal(after["idle"], params["idle"])
    assert not np.array_equal(after["used"], W)


@pytest.mark.parametrize("compiled", [plain, pl.jit])
def test_a_model_draws_the_same_numbers_when_it_is_run_again(compiled, tmp_path):
    body = "r = RandomUniformLike(x) gated = Mul(x, r) out = Mul(gated, x)"
    (tmp_path / "m.onnx").write_bytes(parse("float[50] x", body, 17).SerializeToString())
    model = pl.load(tmp_path / "m.onnx")

    def loss(x):
        (y,) = pl.checkpoint(pl.call)(model, [x])
        return pl.sum(y), y

    (_, y), gradient = compiled(pl.value_and_grad(loss))(pl.full(50, 1.0, dtype=pl.float32))
    assert np.asarray(y).std() > 0.1
    np.testing.assert_array_equal(gradient, 2 * np.asarray(y))


@pytest.mark.parametrize("name", ["m.onnx", "m.plait"])
def test_a_saved_model_gives_the_same(name, tmp_path):
    def both(x):
        return pl.value_and_grad(lambda v: pl.sum(pl.checkpoint(layer)(W, v)))(x)

    pl.save(tmp_path / name, pl.trace(both, X, names=["x"]))
    runtime = onnxruntime if name.endswith("onnx") else pl
    found = runtime.InferenceSession(str(tmp_path / name)).run(None, {"x": np.asarray(X)})
    for ours, theirs in zip(found, both(X), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


def test_an_extent_that_data_decide_is_refused():
    with pytest.raises(pl.Error, match="checkpoint: no extent in the function may depend on data"):
        pl.checkpoint(lambda x: pl.sum(pl.nonzero(x)[0]))(X)


# Prints the times of a gradient's kernels, and its workspace.
DEEP = """
import sys, numpy as np, plait as pl
wrap = pl.checkpoint if sys.argv[1] == "checkpoint" else lambda f: f
def block(w, x):
    return x + pl.tanh(x @ w) @ w.T
def loss(ws, x):
    if sys.argv[2] == "scan":
        return pl.sum(pl.scan(lambda y, w: (wrap(block)(w, y), None), x, pl.stack(ws))[0] ** 2)
    for w in ws:
        x = wrap(block)(w, x)
    return pl.sum(x * x)
step = pl.jit(lambda ws, x: pl.nn.clip_norm(pl.grad(loss)(ws, x), 1.0))
weights = [pl.asarray(np.zeros((16, 256), "f4")) for _ in range(16)]
step(weights, pl.asarray(np.ones((512, 16), "f4")))
"""


@pytest.mark.parametrize("layers", ["unrolled", "scan"])
def test_the_workspace_holds_the_insides_of_one_block_at_a_time(layers):
    def workspace(wrap):
        settings = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PLAIT_DEBUG": "1"}
        arguments = [sys.executable, "-c", DEEP, wrap, layers]
        text = subprocess.run(arguments, env=settings, capture_output=True, check=True).stderr
        return int(re.findall(rb"workspace: (\d+)", text)[-1])

    inside = 512 * 256 * 4
    assert workspace("plain") > 16 * inside
    assert workspace("checkpoint") < 8 * inside
