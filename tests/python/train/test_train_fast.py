"""`plait train --fast` follows the same run in f32."""

from pathlib import Path

import numpy as np
import pytest

from training_runs import losses, normal, save, train, weights_of

STEPS = "--optimizer adamw --lr 1e-3 --steps 20"


def fresh(*shape, terms):
    return normal(*shape) / np.float32(np.sqrt(terms))


def save_perceptron(first=None, input_scale=1.0):
    weights = {
        "a": fresh(200, 256, terms=200) if first is None else first,
        "b": fresh(256, 192, terms=256),
        "c": fresh(192, 10, terms=192),
    }
    body = "p = MatMul(x, a) h = Softplus(p) q = MatMul(h, b) g = Tanh(q) out = MatMul(g, c)"
    x = normal(350, 200) * np.float32(input_scale)
    save("float[n, 200] x", body, weights, x=x, y=np.arange(350) % 10)
    return "--batch 200"


def save_convolutions():
    weights = {
        "same": fresh(64, 64, 3, 3, terms=576),
        "strided": fresh(128, 64, 3, 3, terms=576),
        "point": fresh(144, 128, 1, 1, terms=128),
        "head": fresh(144, 10, terms=144),
    }
    body = """
        p = Conv<pads = [1, 1, 1, 1]>(x, same) h = Relu(p)
        q = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(h, strided) g = Relu(q)
        r = Conv(g, point) pooled = GlobalAveragePool(r) flat = Flatten(pooled)
        out = MatMul(flat, head)
    """
    save("float[n, 64, 12, 12] x", body, weights, x=normal(16, 64, 12, 12), y=np.arange(16) % 10)
    return "--batch 8"


@pytest.mark.parametrize("save_model", [save_perceptron, save_convolutions])
def test_the_loss_follows_that_of_f32_with_the_same_bits_on_any_threads(command, save_model):
    flags = f"{STEPS} {save_model()}"
    command(*train(f"{flags} --log exact"))
    command(*train(f"{flags} --fast --threads 1 -o alone.onnx"))
    np.testing.assert_allclose(losses(), losses("exact"), rtol=2e-3)
    assert losses()[-1] < 0.9 * losses()[0]
    command(*train(f"{flags} --fast --threads 2"))
    assert Path("out.onnx").read_bytes() == Path("alone.onnx").read_bytes()


def test_tiny_gradients_need_no_loss_scaling(command):
    # The first weights' gradient is about 1e-18, and they start at 0, so a step shows all of it.
    batch = save_perceptron(first=np.zeros((200, 256), "f4"), input_scale=1e-15)
    flags = f"--optimizer sgd --lr 1 --steps 1 {batch}"
    command(*train(f"{flags} -o exact.onnx"))
    command(*train(f"{flags} --fast"))
    exact, rounded = (weights_of(path)["a"].astype("f8") for path in ("exact.onnx", "out.onnx"))
    assert 0 < np.abs(exact).max() < 1e-15
    assert np.linalg.norm(rounded - exact) < 1e-3 * np.linalg.norm(exact)
