"""Running `plait train` in the current folder, and reading what it has written."""

import json
import shlex
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
from onnx import numpy_helper

from folders import ROOT
from onnx_models import parse

CHECKPOINTS = ROOT / "tests" / "cases" / "checkpoints"


def train(flags="", model="model.onnx"):
    """The command's arguments. `flags` take the place of the usual ones."""
    given = shlex.split(flags)
    usual = {"--data": "data.npz", "--label": "y", "-o": "out.onnx", "--batch": "4", "--log": "log"}
    kept = [word for flag in usual if flag not in given for word in (flag, usual[flag])]
    return ["train", model, *kept, *given]


def log(path="log"):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def losses(path="log"):
    return [line["loss"] for line in log(path) if "loss" in line]


def validations(path="log"):
    return [line for line in log(path) if "validation_loss" in line]


def weights_of(path):
    if str(path).endswith(".plait"):
        return safetensors.numpy.load_file(path)
    return {t.name: numpy_helper.to_array(t) for t in onnx.load(path).graph.initializer}


def changed(path="out.onnx"):
    before, after = weights_of("model.onnx"), weights_of(path)
    return {name for name in before if not np.array_equal(before[name], after[name])}


def save(signature, body, weights, opset=17, **data):
    """Writes model.onnx, from ONNX's text syntax and arrays, and data.npz."""
    model = parse(signature, body, opset)
    for name, value in weights.items():
        array = value if isinstance(value, np.ndarray | np.generic) else np.array(value, "f4")
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    onnx.save(model, "model.onnx")
    np.savez("data.npz", **data)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def cross_entropy(logits, labels, axis=-1):
    """The mean over the labels that are not -100."""
    logits = np.moveaxis(logits, axis, -1)[labels != -100]
    chosen = logits[np.arange(len(logits)), labels[labels != -100]]
    return np.mean(np.log(np.exp(logits).sum(axis=-1)) - chosen)


def descend(loss, weights, rate):
    """The weights after a step of SGD, by central differences in f64."""
    weights = {name: np.array(value, "f8") for name, value in weights.items()}

    def slope(name, index):
        change = np.zeros_like(weights[name])
        change[index] = 1e-6
        above, below = (loss(weights | {name: weights[name] + way * change}) for way in (1, -1))
        return (above - below) / 2e-6

    return {
        name: value
        - rate * np.reshape([slope(name, i) for i in np.ndindex(value.shape)], value.shape)
        for name, value in weights.items()
    }


def assert_weights(expected, path="out.onnx", atol=1e-5):
    found = weights_of(path)
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, rtol=1e-4, atol=atol, err_msg=name)
