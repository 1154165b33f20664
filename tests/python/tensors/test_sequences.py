"""A classifier of padded sequences, as the page on layers describes one, and typical mistakes."""

from dataclasses import dataclass

import numpy as np
import onnxruntime
import plait as pl
import pytest
from numpy.testing import assert_allclose
from plait import nn

KEY = pl.random_key(0)
AXES = ("batch", "time")
TOKENS = np.array([[1, 2, 1, 2], [2, 1, 0, 0], [1, 0, 0, 0]])
X = np.random.default_rng(0).normal(size=(3, 4, 8)).astype("f4")


@dataclass
class Classifier:
    embed: nn.Embedding
    gru: nn.GRU

    def __call__(self, tokens, key=None):
        lengths = pl.sum(tokens != 0, "time")
        return nn.Dropout(0.5)(self.gru(self.embed(tokens), "time", lengths=lengths)[1], key)


def classifier():
    embed = nn.Embedding(KEY, ("token", 3), ("embed", 4))
    return Classifier(embed, nn.GRU(KEY, ("embed", 4), ("hidden", 8)))


def test_a_saved_state_resumes_with_the_same_dropout(tmp_path):
    def train(state, tokens):
        key = pl.derive_key(KEY, state.steps)
        gradients = pl.grad(lambda net: pl.mean(net(tokens, key)))(state.parameters)
        return nn.update(adamw, state, gradients)

    adamw, tokens = nn.AdamW(0.1), pl.asarray(TOKENS, axes=AXES)
    step, start = pl.jit(train, dynamic=AXES), nn.make_train_state(adamw, classifier())
    half = step(start, tokens)
    pl.save_safetensors(tmp_path / "state", half)
    resumed = pl.load_safetensors(tmp_path / "state", like=start)
    for a, b in zip(pl.flatten(step(half, tokens)), pl.flatten(step(resumed, tokens)), strict=True):
        assert a.tolist() == b.tolist()


def test_a_tree_of_another_depth_is_told_what_the_file_has(tmp_path):
    net = classifier()
    state = nn.make_train_state(nn.Adam(), net)
    pl.save_safetensors(tmp_path / "state", state)
    pl.save_safetensors(tmp_path / "net", net)
    with pytest.raises(pl.Error, match=r'missing, but the file has "parameters\.embed\.weight"'):
        pl.load_safetensors(tmp_path / "state", like=net)
    with pytest.raises(pl.Error, match=r'missing, but the file has "embed\.weight"'):
        pl.load_safetensors(tmp_path / "net", like=state)
    with pytest.raises(pl.Error, match=r'"eight" is missing$'):
        pl.load_safetensors(tmp_path / "net", like={"eight": KEY})


def test_a_positional_padding_mask_has_one_row_for_all_queries():
    layer, visible = nn.MultiHeadAttention(KEY, 8, 2), TOKENS != 0
    padded = np.asarray(layer(X, mask=visible[:, None]))
    assert_allclose(padded[1, :2], np.asarray(layer(X[1, :2])), atol=1e-6)
    with pytest.raises(pl.Error, match=r"mask \[3, 4\] must broadcast to \[\.\.\., queries, keys"):
        layer(X, mask=visible)
    with pytest.raises(pl.Error, match=r"mask \[3\] must broadcast"):
        pl.attention(X, X, X, mask=visible[:, 0])
    with pytest.raises(pl.Error, match="the heads share one mask"):
        layer(X, mask=visible[:, None, None])


def test_a_named_padding_mask_hides_keys():
    layer = nn.MultiHeadAttention(KEY, ("embed", 8), 2)
    x, tokens = pl.asarray(X, axes=(*AXES, "embed")), pl.asarray(TOKENS, axes=AXES)
    short = {"batch": 1, "time": slice(2)}
    padded = layer(x, "time", mask=tokens != 0)
    assert_allclose(np.asarray(padded[short]), np.asarray(layer(x[short], "time")), atol=1e-6)
    with pytest.raises(pl.Error, match="is i64; pass bools that are true for the visible keys"):
        layer(x, "time", mask=tokens)


def test_a_positional_model_is_exported_with_dynamic_shapes(tmp_path):
    embed = nn.Embedding(KEY, 3, 4)
    with pytest.raises(pl.Error, match=r"pass named\(\) examples"):
        pl.trace(embed, TOKENS, dynamic=AXES)
    example = pl.asarray(TOKENS, axes=AXES)
    model = pl.trace(lambda x: embed(pl.positional(x, AXES)), example, dynamic=AXES, names="ids")
    pl.save(tmp_path / "embed.onnx", model)
    (rows,) = onnxruntime.InferenceSession(tmp_path / "embed.onnx").run(None, {"ids": TOKENS.T})
    assert rows.tolist() == embed(TOKENS.T).tolist()


def test_jit_with_options_is_a_decorator():
    traces = []

    @pl.jit(dynamic="time")
    def total(x):
        traces.append(x.axes)
        return pl.sum(x)

    assert [total(pl.ones({"time": length})).item() for length in (2, 3)] == [2, 3]
    assert traces == [("time",)]


@pytest.mark.parametrize("dynamic", [0, (0, 1), True])
def test_jit_says_that_dynamic_axes_are_names(dynamic):
    with pytest.raises(TypeError, match="must be a name or a sequence of names"):
        pl.jit(abs, dynamic=dynamic)


def test_per_example_gradients_capture_positional_parameters():
    gradient, w, x = pl.grad(lambda w, x: w @ x), pl.ones(8), X[:, 0]
    with pytest.raises(pl.Error, match=r"axis 0 differs between \[8\] and \[3, 8\].* capture"):
        pl.vmap(gradient)(w, x)
    with pytest.raises(pl.Error, match="pass the name of the axis"):
        pl.vmap(abs)(pl.ones({"batch": 2}))
    assert pl.vmap(lambda x: gradient(w, x))(x).tolist() == x.tolist()
