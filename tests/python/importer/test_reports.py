"""Small models, each of a kind of fault that users have reported of some compiler or runtime.

A case's `case.json` names the fault. Its expected values come from NumPy in f64, PyTorch or a
closed form.
"""

import json

import numpy as np
import onnx
import pytest

from folders import ROOT

CASES = {
    path.parent: json.loads(path.read_text())
    for path in sorted(ROOT.glob("tests/cases/reports/*/case.json"))
}


def cases(how):
    folders = [folder for folder, case in CASES.items() if case["how"] == how]
    assert folders
    return pytest.mark.parametrize("folder", folders, ids=lambda folder: folder.name)


@cases("check")
@pytest.mark.parametrize("device", ["cpu", "reference", "opencl"])
def test_the_outputs_are_right_by_default(command, folder, device):
    assert "1 of 1 passed" in command("check", folder, "--device", device).stdout


@cases("train")
def test_training_gives_the_right_weights(command, folder):
    files = ("--data", folder / "train.npz", "--label", "labels", "-o", "tuned.onnx")
    command("train", folder / "model.onnx", *files, *CASES[folder]["flags"].split())
    tuned = {
        weight.name: onnx.numpy_helper.to_array(weight)
        for weight in onnx.load("tuned.onnx").graph.initializer
    }
    for name, expected in np.load(folder / "expected_weights.npz").items():
        np.testing.assert_allclose(tuned[name], expected, rtol=1e-3, atol=1e-5, err_msg=name)
