"""`with_weights`, for the tensors of a model that do not train."""

import numpy as np
import onnx
import plait as pl
import pytest

from onnx_models import parse


@pytest.fixture(params=["model.onnx", "model.plait"])
def model(request, tmp_path):
    body = 'y = BatchNormalization(x, g, b, mean, var) out = Resize(y, "", scales)'
    weights = """float[2] g = {1, 2}, float[2] b = {3, 4}, float[2] mean = {5, 6},
        float[2] var = {1, 4}, float[2] scales = {1, 2}"""
    onnx.save(parse("float[n, 2] x", body, weights=weights), tmp_path / "model.onnx")
    pl.save(tmp_path / "model.plait", pl.load(tmp_path / "model.onnx"))
    return pl.load(tmp_path / request.param)


def test_floats_that_decide_a_shape_are_refused(model):
    with pytest.raises(pl.Error, match='"scales" cannot be replaced: it decides a shape'):
        pl.with_weights(model, {"scales": pl.asarray([1.0, 3.0])})


def test_running_statistics_may_be_replaced(model):
    shifted = pl.with_weights(model, {"mean": pl.asarray([1.0, 2.0])})
    (y,) = pl.call(shifted, [pl.asarray([[2.0, 4.0]])])
    np.testing.assert_allclose(np.asarray(y), [[4, 4, 6, 6]], rtol=1e-4)
