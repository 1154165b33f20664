"""The error for a bad start, target, length or coordinate shows the number that was given."""

import numpy as np
import onnxruntime
import plait as pl
import pytest

from onnx_models import parse

LARGEST = np.iinfo("i8").max


@pytest.fixture(autouse=True, params=["cpu", "reference", "opencl"])
def device(request):
    before = pl.tensor_options()["device"]
    pl.set_tensor_options(device=request.param)
    yield
    pl.set_tensor_options(device=before)


def refusal(f, *arguments):
    with pytest.raises(pl.Error) as caught:
        np.asarray(f(*(pl.asarray(x) for x in arguments)))
    return str(caught.value)


@pytest.mark.parametrize("shape", [(), (2,)])
@pytest.mark.parametrize(
    ("f", "subject"),
    [
        (lambda x, start: pl.read_slice(x, start, 3, 1), "a slice"),
        (lambda x, start: pl.update_slice(x, x[:, :3] + 1, start, 1), "an update"),
    ],
)
def test_a_bad_start_is_shown(f, subject, shape):
    f, x = pl.jit(f), np.ones((2, 5), "f4")
    for start in (0, 2):
        assert f(x, np.full(shape, start)).shape[0] == 2
    for start in (-1, -5, -100, 3, 5, 10**12):
        message = refusal(f, x, np.array([1, start]) if shape else np.array(start))
        assert message.endswith(
            f": {subject} that starts at {start} is out of range for an axis of extent 5"
        )
        assert "gather" not in message
    for start in (LARGEST, -LARGEST - 1, 2**61):
        assert f" {start} is out of range" in refusal(f, x, np.full(shape, start))


def test_the_gradient_of_a_slice_shows_a_bad_start():
    slope = pl.jit(pl.grad(lambda x, start: pl.sum(pl.read_slice(x, start, 3, 0))))
    assert "a slice that starts at -1 is" in refusal(slope, np.ones(5, "f4"), np.array(-1))


@pytest.mark.parametrize("transform", [lambda f: f, pl.grad])
def test_a_bad_target_is_shown(transform):
    f = pl.jit(transform(lambda x, y: pl.sum(pl.sparse_cross_entropy(x, y))))
    for target in (-1, -100, 3):
        message = refusal(f, np.ones((2, 3), "f4"), np.array([2, target], "i4"))
        assert message.endswith(f": target {target} is out of range for 3 classes")


@pytest.mark.parametrize(
    ("node", "indices", "words"),
    [
        ("NegativeLogLikelihoodLoss(x, i)", [0, -2], "target -2 is out of range for 3 classes"),
        ("ReverseSequence(x, i)", [1, -1, 2], "sequence length -1 is out of range"),
        ("ReverseSequence(x, i)", [1, 7, 2], "sequence length 7 is out of range"),
        ("GatherND(x, i)", [[0, 0], [1, 4]], "coordinate 4 is out of range"),
        ("GatherND(x, i)", [[-3, 1]], "coordinate -3 is out of range"),
    ],
)
def test_a_bad_position_in_a_model_is_shown(node, indices, words):
    x, i = np.ones((2, 3), "f4"), np.array(indices)
    model = pl.load_bytes(
        parse(f"float[2, 3] x, int64{list(i.shape)} i", f"out = {node}").SerializeToString()
    )
    assert words in refusal(lambda *inputs: pl.call(model, list(inputs))[0], x, i)


def test_a_saved_model_still_refuses_a_bad_start(tmp_path):
    x = np.arange(5, dtype="f4")
    model = pl.trace(
        lambda x, i, j: pl.update_slice(x, pl.read_slice(x, i, 2, 0), j, 0), x, *pl.arange(2)
    )
    for name in ("m.plait", "m.onnx"):
        pl.save(tmp_path / name, model)
        loaded = pl.load(tmp_path / name)
        assert "starts at -1 is" in refusal(lambda *xs, m=loaded: pl.call(m, list(xs))[0], x, -1, 0)
    theirs = onnxruntime.InferenceSession(tmp_path / "m.onnx")

    def run(i, j):
        return theirs.run(None, {"input0": x, "input1": np.array(i), "input2": np.array(j)})[0]

    assert run(3, 0).tolist() == [3, 4, 2, 3, 4]
    for starts in ((-1, 0), (4, 0), (0, -1), (0, 4)):
        with pytest.raises(Exception, match=r"out of (data bounds|range)"):
            run(*starts)
