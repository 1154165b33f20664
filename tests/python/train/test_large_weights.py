"""Weights that are copied, cleared and compared in several pieces."""

import numpy as np
import pytest
import safetensors.numpy

from training_runs import normal, save, train, weights_of


def test_the_state_starts_as_the_weights_and_zeros(command):
    weights = {"v": normal(3, 1001), "w": normal(1001, 1203), "b": normal(1203)}
    body = "h = MatMul(x, v) z = MatMul(h, w) out = Add(z, b)"
    # No label counts, so the gradients of the first batch are zeros.
    labels = np.array([-100] * 4 + [0] * 4)
    save("float[n, 3] x", body, weights, x=normal(8, 3), y=labels)
    command(*train("--steps 1 --no-shuffle --checkpoint state"))
    state = safetensors.numpy.load_file("state")
    for name, value in weights.items():
        np.testing.assert_array_equal(state[f"weight/{name}"], value)
        assert not state[f"first_moment/{name}"].any()
        assert not state[f"second_moment/{name}"].any()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("last_differs", [False, True])
def test_transposes_are_tied_only_if_every_element_agrees(command, dtype, last_differs):
    table = normal(37, 19).astype(dtype)
    head = table.T.copy()
    head[-1, -1] += last_differs
    body = "h = Gather(table, x) out = MatMul(h, head)"
    save("int64[n] x", body, {"table": table, "head": head}, x=np.arange(4), y=np.arange(4) + 9)
    assert ("tied to" in command(*train("--steps 1 --lr 0.1")).stdout) != last_differs
    tuned = weights_of("out.onnx")
    assert np.array_equal(tuned["head"], tuned["table"].T) != last_differs
