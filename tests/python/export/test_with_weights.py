"""`with_weights` and `call`, for the tensors of a model that do not train, and for tied ones."""

import numpy as np
import onnx
import plait as pl
import pytest
import safetensors.numpy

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


def converted(source, path, as_of_old=False):
    """Earlier releases wrote the same file, but without the entry of the roles."""
    pl.save(
        path, source if isinstance(source, pl.Model) else pl.load_bytes(source.SerializeToString())
    )
    if as_of_old:
        with safetensors.safe_open(path, "numpy") as file:
            entries = file.metadata()
        del entries["plait.roles"]
        safetensors.numpy.save_file(safetensors.numpy.load_file(path), path, entries)
    return pl.load(path)


@pytest.mark.parametrize("as_of_old", [False, True])
def test_a_float_that_decides_a_shape_and_is_data_too_is_refused(tmp_path, as_of_old):
    body = 'y = Mul(x, scales) z = Gather<axis = 1>(y, order) out = Resize(z, "", scales)'
    weights = "float[2] scales = {1, 2}, int64[2] order = {1, 0}"
    model = converted(
        parse("float[3, 2] x", body, weights=weights), tmp_path / "m.plait", as_of_old
    )
    x, new = pl.asarray([[1.0, 5.0]] * 3), {"scales": pl.asarray([1.0, 3.0])}
    message = '"scales" cannot be replaced: it ' + ("may decide" if as_of_old else "decides")
    for each in (model, converted(model, tmp_path / "again.plait")):
        with pytest.raises(pl.Error, match=message):
            pl.with_weights(each, new)
        with pytest.raises(pl.Error, match=message):
            pl.call(each, [x], new)
    assert pl.call(model, [x], {"order": pl.asarray([0, 1])})[0][0].tolist() == [1, 1, 10, 10]


@pytest.mark.parametrize("as_of_old", [False, True])
def test_call_refuses_an_integer_that_a_plait_file_has_built_in(tmp_path, as_of_old):
    source = parse("float[6] x", "out = Reshape(x, shape)", weights="int64[2] shape = {2, 3}")
    model = converted(source, tmp_path / "m.plait", as_of_old)
    with pytest.raises(pl.Error, match='"shape" cannot be replaced'):
        pl.call(model, [pl.zeros(6)], {"shape": pl.asarray([3, 2])})


def test_the_statistics_of_an_old_file_may_be_replaced(tmp_path):
    ones = ", ".join(["1"] * 16)
    weights = ", ".join(f"float[16] {name} = {{{ones}}}" for name in ("g", "b", "mean", "var"))
    source = parse(
        "float[1, 16] x", "out = BatchNormalization(x, g, b, mean, var)", weights=weights
    )
    shifted = pl.with_weights(converted(source, tmp_path / "m.plait", True), {"mean": pl.zeros(16)})
    np.testing.assert_allclose(np.asarray(pl.call(shifted, [pl.ones((1, 16))])[0]), 2, rtol=1e-4)


def test_scales_are_no_weights_of_a_model_that_traces_a_call():
    body = """w = DequantizeLinear<axis = 1>(codes, steps) y = MatMul(x, w) z = Add(y, bias)
        out = Resize<mode = "linear">(z, "", scales)"""
    weights = """int8[2, 2] codes = {1, 2, 3, 4}, float[2] steps = {0.5, 0.3},
        float[2] bias = {1, 2}, float[2] scales = {1, 1.5}"""
    model = pl.load_bytes(parse("float[1, 2] x", body, weights=weights).SerializeToString())
    traced = pl.trace(lambda x: pl.call(model, [x]), pl.ones((1, 2)))
    assert list(pl.weights(traced)) == list(pl.weights(model)) == ["bias"]


@pytest.fixture(params=["onnx", "plait", "saved again"])
def with_new_values(request, tmp_path):
    """In the model, `head` is tied to `table`, and `shared` is read twice."""
    body = """a = MatMul(x, table) b = MatMul(a, head) c = MatMul(b, own) d = MatMul(c, shared)
        out = MatMul(d, shared)"""
    weights = """float[2, 2] table = {1, 2, 3, 4}, float[2, 2] head = {1, 3, 2, 4},
        float[2, 2] own = {5, 6, 7, 8}, float[2, 2] shared = {2, 1, 0, 3}"""
    model = pl.load_bytes(parse("float[1, 2] x", body, weights=weights).SerializeToString())
    if request.param == "plait":
        model = converted(model, tmp_path / "m.plait")

    def changed(values):
        new = pl.with_weights(model, {name: pl.asarray(value) for name, value in values.items()})
        return converted(new, tmp_path / "new.plait") if request.param == "saved again" else new

    return changed


@pytest.mark.parametrize("value", [[[0.0, 0.0]] * 2, [[1.0, 0.0], [1.0, 1.0]]])
def test_new_values_leave_the_weights_what_they_were(with_new_values, value):
    """These look like fresh weights, like masks, and like one another."""
    names = ["own", "shared", "table"]
    model = with_new_values(dict.fromkeys(names, value))
    assert list(pl.weights(model)) == names
    table, one = np.float32([[1, 2], [0, 1]]), pl.eye(2)
    (y,) = pl.call(model, [pl.ones((1, 2))], {"table": table, "own": one, "shared": one})
    assert y.tolist() == (np.ones((1, 2)) @ table @ table.T).tolist()


def test_a_tie_ends_where_its_matrices_get_different_values(with_new_values):
    assert "head" in pl.weights(with_new_values({"head": [[9.0, 8.0], [7.0, 6.0]]}))
