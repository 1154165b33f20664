"""A small MLP, data for it, and its training written out in NumPy."""

import numpy as np
from onnx import helper

from small_models import make_model, port

EXAMPLES = 10
CLASSES = 3


def mlp_weights(dtype="f4"):
    """Written as a formula, so that the checkpoint in tests/cases fits it for ever."""
    shapes = {"first.weight": (4, 6), "first.bias": (6,), "head.weight": (6, 3), "head.bias": (3,)}
    return {
        name: ((np.arange(np.prod(shape)) * 7 % 11 - 5) / 8).reshape(shape).astype(dtype)
        for name, shape in shapes.items()
    }


def mlp(batch="batch", dtype="f4"):
    nodes = [
        helper.make_node("Gemm", ["x", "first.weight", "first.bias"], ["sums"]),
        helper.make_node("Tanh", ["sums"], ["hidden"]),
        helper.make_node("Gemm", ["hidden", "head.weight", "head.bias"], ["logits"]),
    ]
    ports = [port("x", dtype, [batch, 4])], [port("logits", dtype, [batch, CLASSES])]
    return make_model(nodes, *ports, **mlp_weights(dtype))


def mlp_data():
    x = (np.arange(EXAMPLES * 4) * 5 % 13 - 6).reshape(EXAMPLES, 4).astype("f4") / 4
    return {"x": x, "y": np.arange(EXAMPLES) % CLASSES, "target": x[:, :CLASSES] / 2}


def loss_and_gradients(weights, x, labels):
    """Cross-entropy for integer labels, and otherwise the mean squared error."""
    hidden = np.tanh(x @ weights["first.weight"] + weights["first.bias"])
    logits = hidden @ weights["head.weight"] + weights["head.bias"]
    if labels.dtype.kind == "f":
        loss = np.mean((logits - labels) ** 2)
        slope = 2 * (logits - labels) / logits.size
    else:
        chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
        loss = -np.log(chances[np.arange(len(x)), labels]).mean()
        slope = (chances - np.eye(CLASSES)[labels]) / len(x)
    inner = slope @ weights["head.weight"].T * (1 - hidden**2)
    return loss, {
        "first.weight": x.T @ inner,
        "first.bias": inner.sum(axis=0),
        "head.weight": hidden.T @ slope,
        "head.bias": slope.sum(axis=0),
    }


def train_in_numpy(optimizer, rate, decay, label, batch, steps):
    """The losses and the final weights, in f64, by the formulas in PyTorch's documentation."""
    weights, data = mlp_weights("f8"), mlp_data()
    means, squares = dict.fromkeys(weights, 0.0), dict.fromkeys(weights, 0.0)
    starts = range(0, EXAMPLES, batch)
    losses = []
    for step in range(1, steps + 1):
        rows = slice(start := starts[(step - 1) % len(starts)], start + batch)
        loss, gradients = loss_and_gradients(weights, data["x"][rows], data[label][rows])
        losses.append(loss)
        for name, gradient in gradients.items():
            if optimizer == "adamw":
                weights[name] *= 1 - rate * decay
            else:
                gradient += decay * weights[name]
            if optimizer != "sgd":
                means[name] = 0.9 * means[name] + 0.1 * gradient
                squares[name] = 0.999 * squares[name] + 0.001 * gradient**2
                spread = np.sqrt(squares[name] / (1 - 0.999**step)) + 1e-8
                gradient = means[name] / (1 - 0.9**step) / spread
            weights[name] -= rate * gradient
    return losses, weights
