"""`plait train` on matrices that an ONNX file holds in Constant nodes."""

import shutil

import numpy as np
import onnx
import pytest
import safetensors.numpy
from onnx import helper, numpy_helper

from adapted_models import four_bits, op_types, outputs_of, save_typed, with_constant_nodes
from training_runs import CHECKPOINTS, changed, normal, train

X, Y = normal(6, 4), normal(6, 3)
FIRST, SECOND = normal(4, 32) / 2, normal(32, 3) / 4
CODES, SCALES, _ = four_bits(3, 32)

# Spellings of the second layer: its nodes and their weights.
LAYERS = {
    "MatMul": ('["/b/MatMul"] out = MatMul(h, w)', {"w": SECOND}),
    "transposed": ('t = Transpose(w) ["/b/MatMul"] out = MatMul(h, t)', {"w": SECOND.T}),
    "f16": ('t = Cast<to = 1>(w) ["/b/MatMul"] out = MatMul(h, t)', {"w": SECOND.astype("f2")}),
    "8 bits": (
        't = DequantizeLinear(w, s) ["/b/MatMul"] out = MatMul(h, t)',
        {"w": np.round(SECOND * 100).astype("i1"), "s": np.float32(0.01)},
    ),
    "4 bits": (
        '["/b/MatMul"] out = com.microsoft.MatMulNBits<K = 32, N = 3, bits = 4, block_size = 16>'
        "(h, w, s)",
        {"w": CODES, "s": SCALES},
    ),
}


def save_mlp(nodes=LAYERS["MatMul"][0], weights=LAYERS["MatMul"][1]):
    body = f'["/a/MatMul"] z = MatMul(x, v) h = Tanh(z) {nodes}'
    save_typed("float[n, 4] x", body, {"v": FIRST} | weights, [("f4", ["n", 3])], x=X, y=Y)


def sgd(flags="", model="model.onnx"):
    recipe = "--loss mse --optimizer sgd --lr 0.2 --batch 6 --device reference"
    return train(f"{recipe} {flags} {'' if '--steps' in flags else '--steps 2'}", model)


def lora(flags="", model="model.onnx"):
    return sgd(f"--lora 2 --adapters a.safetensors {flags}", model)


def adapters():
    return safetensors.numpy.load_file("a.safetensors")


def adapted_layers():
    return {name.split(".")[2] for name in adapters()}


@pytest.mark.parametrize("kind", LAYERS)
def test_constant_nodes_are_adapted_as_initializers_are(command, kind):
    save_mlp(*LAYERS[kind])
    command(*lora())
    expected, (outputs,) = adapters(), outputs_of(command, "out.onnx")
    with_constant_nodes("v", "w", "s")
    for output in ("out.onnx", "out.plait"):
        assert "note" not in command(*lora(f"-o {output}")).stderr
        np.testing.assert_equal(adapters(), expected)
        np.testing.assert_allclose(outputs_of(command, output)[0], outputs, atol=1e-5)


def test_constant_nodes_of_one_name_in_two_branches_are_two_layers(command):
    save_mlp(
        """total = ReduceSumSquare<keepdims = 0>(h) holds = Cast<to = 9>(total)
        out = If(holds) <
            then_branch = yes () => (float[n, 3] p) { ["/b/MatMul"] p = MatMul(h, w) },
            else_branch = no () => (float[n, 3] q) { ["/c/MatMul"] q = MatMul(h, w) }>"""
    )
    command(*lora())
    (expected,) = outputs_of(command, "out.onnx")
    model = onnx.load("model.onnx")
    model.graph.initializer.pop()
    for branch, matrix in zip(model.graph.node[-1].attribute, (SECOND, -SECOND), strict=True):
        node = helper.make_node("Constant", [], ["w"], value=numpy_helper.from_array(matrix))
        branch.g.node.insert(0, node)
    onnx.save(model, "model.onnx")
    command(*lora())
    assert adapted_layers() == {"a", "b", "c"}
    np.testing.assert_allclose(outputs_of(command, "out.onnx")[0], expected, atol=1e-5)


def test_a_constant_node_that_is_frozen_stays_one(command):
    save_mlp()
    with_constant_nodes("w")
    command(*lora("--freeze /b/"))
    assert (adapted_layers(), changed()) == ({"a"}, {"v"})
    assert op_types("out.onnx") == op_types("model.onnx")


def test_a_constant_that_only_masks_a_weight_is_no_layer(command):
    mask = (normal(32, 3) > 0).astype("f4")
    save_mlp('t = Mul(m, w) ["/b/MatMul"] out = MatMul(h, t)', {"w": SECOND, "m": mask})
    with_constant_nodes("m")
    assert "note" not in command(*lora()).stderr
    assert "Constant" in op_types("out.onnx")


def test_constant_matrices_that_stay_as_they_are_get_a_note(command):
    save_mlp()
    with_constant_nodes("w")
    assert 'so they do not train: "w"' in command(*sgd()).stderr
    command("convert", "model.onnx", "-o", "model.plait")
    assert 'so they get no adapter: "w"' in command(*lora(model="model.plait")).stderr

    with_constant_nodes("v")
    command("convert", "model.onnx", "-o", "model.plait")
    assert 'so they get no adapter: "v", "w"' in command.refuses(*lora(model="model.plait"))


def test_a_run_resumes_with_the_adapters_that_it_has(command):
    save_mlp()
    with_constant_nodes("w")
    command(*lora())
    expected = adapters()
    command(*lora("--checkpoint run --steps 1"))
    command(*lora("--resume run"))
    np.testing.assert_equal(adapters(), expected)

    # It is from a release that gave Constant nodes no adapter.
    shutil.copy(CHECKPOINTS / "version_3_lora_constant.safetensors", "run")
    assert "the checkpoint has none for them" in command(*lora("--resume run")).stderr
    assert adapted_layers() == {"a"}
