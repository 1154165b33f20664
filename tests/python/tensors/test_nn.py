"""plait.nn, against formulas in NumPy."""

import pickle

import numpy as np
import plait as pl
import pytest
from numpy.testing import assert_allclose
from plait import nn

KEY = pl.asarray(1, dtype=pl.uint64)
X = np.random.default_rng(0).normal(size=(2, 3, 4)).astype("f4")


def through(linear, x):
    return x @ np.asarray(linear.weight) + np.asarray(linear.bias)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_a_linear_layer_takes_names_or_positions():
    x = pl.asarray(X, axes=["batch", "time", "pixel"])
    named = nn.Linear(KEY, ("pixel", 4), {"hidden": 5})
    assert named(x).axes == ("batch", "time", "hidden")
    assert_allclose(named(x), through(named, X), atol=1e-6)
    plain = nn.Linear(KEY, 4, 5, bias=False)
    assert [path for path, _ in pl.flatten_named(plain)] == ["weight"]
    plain.weight = np.eye(4, 5, dtype="f4")
    assert_allclose(pl.jit(nn.Linear.__call__)(plain, X), X @ plain.weight)
    with pytest.raises(pl.Error, match=r"^test_nn.py:\d+: "):
        plain(x)


def test_a_convolution_has_its_options():
    conv = nn.Conv(KEY, [2], 3, 5, stride=2)
    assert conv.options.stride == (2,)
    windows = X.reshape(2, 3, 2, 2).transpose(0, 2, 3, 1).reshape(2, 2, 6)
    wanted = windows @ np.asarray(conv.weight).reshape(6, 5) + np.asarray(conv.bias)
    assert_allclose(conv(pl.asarray(X)), wanted.transpose(0, 2, 1), atol=1e-6)


def test_embeddings_norms_and_dropout():
    x = pl.asarray(X)
    table = nn.Embedding(KEY, 7, 2)
    assert_allclose(table(pl.asarray([6, 0])), np.asarray(table.weight)[[6, 0]])
    layer, rms = nn.LayerNorm(4), nn.RMSNorm(4)
    layer.epsilon = 0.5
    centred = X - X.mean(-1, keepdims=True)
    assert_allclose(layer(x), centred / np.sqrt(X.var(-1, keepdims=True) + 0.5), atol=1e-6)
    assert_allclose(rms(x), X / np.sqrt((X * X).mean(-1, keepdims=True)), atol=1e-6)
    assert set((nn.Dropout(0.75)(x, KEY) / x).tolist()[0][0]) <= {0, 4}
    assert_allclose(nn.Dropout()(x, None), X)


def test_batch_norm_keeps_running_statistics():
    y, norm = pl.jit(lambda norm, x: (norm.train(x), norm))(nn.BatchNorm(3), X)
    assert_allclose(np.asarray(y).mean((0, 2)), 0, atol=1e-6)
    mean, variance = 0.1 * X.mean((0, 2)), 0.9 + 0.1 * X.var((0, 2), ddof=1)
    wanted = (X - mean[:, None]) / np.sqrt(variance[:, None] + 1e-5)
    assert_allclose(norm(pl.asarray(X)), wanted, atol=1e-6)


def test_attention_is_causal_or_reads_a_memory():
    layer, x = nn.MultiHeadAttention(KEY, 4, heads=2), pl.asarray(X)
    first_alone = through(layer.output, through(layer.value, X[:, 0]))
    assert_allclose(np.asarray(layer(x, causal=True))[:, 0], first_alone, atol=1e-6)
    assert_allclose(np.asarray(layer(x, memory=pl.asarray(X[:, :1])))[:, 2], first_alone, atol=1e-6)


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_a_recurrent_layer_repeats_its_step(kind):
    layer, state = kind(KEY, 4, 2), None
    outputs, last = layer(pl.asarray(X), 1)
    for time in range(3):
        state = layer.step(pl.asarray(X[:, time]), state)
    pl.map_tensors(lambda a, b: assert_allclose(a, b, atol=1e-6) or a, state, last)
    gates = through(layer.input, X[:, 0])
    bias = np.asarray(layer.hidden.bias)
    if kind is nn.RNN:
        first = np.tanh(gates + bias)
    elif kind is nn.GRU:
        reset, update, _ = np.split(sigmoid(gates + bias), 3, -1)
        first = (1 - update) * np.tanh(gates[:, 4:] + reset * bias[4:])
    else:
        i, _, g, o = np.split(gates + bias, 4, -1)
        first = sigmoid(o) * np.tanh(sigmoid(i) * np.tanh(g))
    assert_allclose(np.asarray(outputs)[:, 0], first, atol=1e-6)


@pytest.mark.parametrize(
    ("optimizer", "wanted"),
    [
        (nn.Sgd(0.1, momentum=0.5), 1 - 0.2 - 0.3),
        (nn.Adam(0.1), 0.8),
        (nn.AdamW(0.1, weight_decay=1), (0.9 - 0.1) * 0.9 - 0.1),
    ],
)
def test_an_optimizer_updates_its_state_in_place(optimizer, wanted):
    def step(state):
        gradients = pl.grad(lambda p: 2 * p["w"])(state.parameters)
        return nn.update(pickle.loads(pickle.dumps(optimizer)), state, gradients)

    parameters = {"unused": pl.asarray(1.0), "w": pl.asarray(1.0)}
    step = pl.jit(step, give_up="state")
    state = step(nn.make_train_state(optimizer, parameters))
    last = step(state)
    assert repr(state.parameters["w"]) == "Tensor (given up to jit)"
    assert (last.parameters["unused"].item(), parameters["w"].item(), int(last.steps)) == (1, 1, 2)
    assert last.parameters["w"].item() == pytest.approx(wanted)


def test_schedules_and_clipping():
    step, gradients = pl.asarray(3), [pl.asarray(3.0), pl.asarray([4.0])]
    assert float(nn.linear_decay(step, steps=4, peak=1)) == 0.25
    assert float(nn.cosine_decay(step, steps=6, peak=1)) == pytest.approx(0.5)
    rate = nn.step_decay(step, first=1, factor=0.5, every=2)
    assert float(nn.global_norm(gradients)) == 5
    state = nn.make_train_state(nn.Sgd(), gradients)
    state = nn.update(nn.Sgd(), state, nn.clip_norm(gradients, 1), rate)
    assert float(state.parameters[0]) == pytest.approx(3 - 0.5 * 0.6)


def test_an_optimizer_prints_its_settings():
    assert repr(nn.Sgd(0.1, momentum=0.9)) == "Sgd(rate=0.1, momentum=0.9, weight_decay=0.0)"
    assert repr(nn.AdamW()) == (
        "AdamW(rate=0.001, beta1=0.9, beta2=0.999, epsilon=1e-08, weight_decay=0.01)"
    )
