"""The Python and C samples of the reference's pages about tensors."""

import subprocess
from pathlib import Path

import numpy as np
import plait
import pytest

import tensor_example
from folders import ROOT
from manual import run_python, samples


@pytest.mark.usefixtures("command")
def test_the_c_function_of_a_custom_op_scales():
    main = """int main(void) {
      float x = 2, y = 0; double factor = 3;
      const plait_buffer input = {&x, "f32", 0, NULL, 1}, output = {&y, "f32", 0, NULL, 1};
      const plait_attribute attribute = {"factor", {&factor, "f64", 0, NULL, 1}};
      const plait_call call = {1, &input, 1, &output, 1, &attribute};
      return scale(NULL, &call) == 0 ? (int)y : 1;
    }"""
    Path("main.c").write_text(samples("c")["custom-ops_1"] + main)
    subprocess.run(["cc", "-std=c99", f"-I{ROOT}/include", "main.c"], check=True)
    assert subprocess.run(["./a.out"]).returncode == 6


def test_the_array_api_page_runs_on_tensors():
    names = run_python("array-api_1")
    wanted = names["standardize"](np.arange(24.0).reshape(4, 6))[::-1, 2:4]
    np.testing.assert_allclose(np.asarray(names["heads"][1]), wanted, rtol=1e-6)
    assert (names["large"].tolist(), names["best"].tolist()) == ([21, 22, 23], [[5, 4]] * 3)


@pytest.mark.usefixtures("command")
def test_the_tensors_example_tunes_a_model_and_writes_onnx():
    tensor_example.write_files()
    exec(tensor_example.SOURCE + tensor_example.REPORT, {})
    tensor_example.check_files()


def test_the_given_up_cache_gets_a_row_at_each_step():
    assert (
        np.asarray(run_python("python-tensors_2")["scores"])[0, :5].tolist() == [64] * 3 + [0] * 2
    )


@pytest.mark.usefixtures("command")
def test_the_layers_learn_xor():
    names = run_python("python-tensors_3")
    assert np.asarray(names["net"](plait.asarray(names["x"]))).argmax(1).tolist() == [0, 1, 1, 0]


@pytest.mark.usefixtures("command")
def test_the_trainer_of_the_tensors_page_lowers_the_loss():
    tensor_example.write_files()
    first, _, last = run_python("python-tensors_4")["losses"]
    assert last < first
    assert plait.load("tuned.onnx").parameter_count == tensor_example.WEIGHT.size


def test_the_readme_fits_its_line():
    np.testing.assert_allclose(np.asarray(run_python("README_1")["w"]), [3, -1], rtol=1e-5)
