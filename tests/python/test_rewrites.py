"""The flags that turn rewrites off, and a user's pass."""

import subprocess

import onnx
import onnx.parser

from folders import BUILD, ROOT

CLASSIFIER = ROOT / "examples" / "fashion_mnist" / "classifier.onnx"

CONVOLUTIONS = """
<ir_version: 8, opset_import: ["": 17]>
m (float[n, 2, 8, 8] x, float[2, 2, 1, 1] w, float[2] b) => (float[n, 2, 8, 8] y) {
    c1 = Conv(x, w, b)
    r1 = Relu(c1)
    c2 = Conv(r1, w)
    r2 = Relu(c2)
    shared = Conv(r2, w, b)
    r3 = Relu(shared)
    y = Add(r3, shared)
}
"""


def test_rewrites_are_listed_and_turned_off_by_name_or_by_count(command):
    def rewrites(*flags):
        return command("rewrites", CLASSIFIER, *flags).stdout.splitlines()

    every = rewrites()
    rules = {line.split()[1].rstrip(":") for line in every}
    assert {"cancel_permutes", "fold_constants"} <= rules <= set(command("rewrites").stdout.split())
    assert any('"/1/BatchNormalization"' in line for line in every)
    assert rewrites("--max-rewrites", "3") == every[:3]
    assert not any(
        "fold_constants" in line for line in rewrites("--disable-rule", "fold_constants")
    )
    assert "plait rewrites" in command.refuses("run", CLASSIFIER, "--disable-rule", "no", status=2)


def test_the_example_fuses_conv_and_relu_unless_the_conv_has_another_user(tmp_path):
    def fused(*arguments):
        program = [BUILD / "examples" / "fuse_conv_relu", *arguments]
        text = subprocess.run(program, capture_output=True, text=True, check=True).stdout
        return [text.count(op) for op in ("conv_relu(", " conv(", " relu(")]

    onnx.save(onnx.parser.parse_model(CONVOLUTIONS), tmp_path / "model.onnx")
    assert fused(tmp_path / "model.onnx") == [2, 1, 1]
    assert fused() == [1, 1, 1]
