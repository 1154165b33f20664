"""Attention with dropout on its weights, which becomes one op when it is differentiated."""

import numpy as np
import plait as pl
import pytest
from numpy.testing import assert_allclose
from plait import nn

KEY = pl.random_key(3)
X = np.random.default_rng(0).normal(size=(2, 20, 4)).astype("f4")


def dropped(weights):
    return nn.Dropout(0.25)(weights, KEY)


def loss(x):
    return pl.sum(dropped(pl.softmax(x @ x.mT)) @ x)


def expected_gradient():
    factors = np.asarray(dropped(pl.asarray(np.ones((2, 20, 20), "f4"))))
    x = X.astype("f8")
    terms = np.exp(x @ x.swapaxes(1, 2))
    weights = terms / terms.sum(-1, keepdims=True)
    d_weights = factors * x.sum(-1)[:, None, :]
    d_scores = weights * (d_weights - (weights * d_weights).sum(-1, keepdims=True))
    return (d_scores + d_scores.swapaxes(1, 2)) @ x + (weights * factors).sum(1)[..., None]


def test_the_gradient_is_that_of_the_weights_that_were_kept():
    assert_allclose(pl.grad(loss)(pl.asarray(X)), expected_gradient(), atol=2e-5)


@pytest.mark.parametrize("name", ["gradient.plait", "gradient.onnx"])
def test_a_file_holds_the_gradient_written_out(tmp_path, name):
    model = pl.trace(pl.grad(loss), pl.asarray(X))
    pl.save(tmp_path / name, model)
    assert b"dot_product_attention" not in (tmp_path / name).read_bytes()
    (gradient,) = pl.call(pl.load(tmp_path / name), [X])
    assert_allclose(gradient, expected_gradient(), atol=2e-5)
