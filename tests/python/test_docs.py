"""The samples of the README and the manual, as written. tests/docs runs the C++ fragments."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import plait
import pytest
import safetensors.numpy
from onnx import helper

import tensor_example
from folders import BUILD, ROOT
from gguf_files import random_blocks, write_gguf
from manual import PAGES, samples
from small_models import make_model, port

CLASSIFIER = ROOT / "examples" / "fashion_mnist" / "classifier.onnx"
IMAGES = np.zeros((2, 1, 28, 28), np.float32)
PROGRAMS = {name: text for name, text in samples("cpp").items() if "int main" in text}
COMMANDS = {
    page.stem: lines
    for page in PAGES
    if (lines := re.findall(r"^    ((?:plait|cc|mpirun) .*)", page.read_text(), re.MULTILINE))
}


def test_every_sample_has_a_test():
    included = re.findall(r"samples/(.*)\.inc", (ROOT / "tests/docs/samples_test.cpp").read_text())
    assert samples("cpp").keys() == {*included, *PROGRAMS}
    # test_c_api.py runs those of its page.
    of_the_c_api = {f"c-api_{number}" for number in range(1, 7)}
    assert samples("c").keys() == {"custom-ops_1", "standalone_1", *of_the_c_api}
    assert samples("python").keys() == {
        "array-api_1",
        "c-api_1",
        "gguf_1",
        "plait-file_1",
        *(f"python-tensors_{number}" for number in range(1, 5)),
        "python_1",
        "python_2",
        "state_1",
    }
    assert {found for page in PAGES for found in re.findall(r"```(\w+)", page.read_text())} == {
        "c",
        "cpp",
        "python",
    }


@pytest.mark.usefixtures("command")
@pytest.mark.parametrize("source", set(PROGRAMS.values()), ids=lambda _: "program")
def test_a_whole_program_runs(source):
    Path("main.cpp").write_text(source)
    flags = [f"-I{ROOT}/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lplait"]
    subprocess.run(["c++", "-std=c++20", "main.cpp", *flags], check=True)
    shutil.copy(CLASSIFIER, "model.onnx")
    np.save("image.npy", IMAGES)
    assert subprocess.run(["./a.out"]).returncode == 0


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


def text_model():
    """It has the names that the command's page uses."""
    ports = [
        port(name, "i8", ["batch", "sequence"]) for name in ("input_ids", "attention_mask", "y")
    ]
    return make_model(
        [helper.make_node("Mul", ["input_ids", "attention_mask"], ["y"])], ports[:2], ports[2:]
    )


@pytest.mark.usefixtures("command")
@pytest.mark.parametrize("page", COMMANDS)
def test_the_commands_of_a_page_succeed(page):
    onnx.save(
        text_model() if page in ("cli", "quantization") else onnx.load(CLASSIFIER), "model.onnx"
    )
    shutil.copy(CLASSIFIER, "classifier.onnx")
    shutil.copytree(ROOT / "tests/cases/models/relu_clip_merge", "cases/one")
    Path("main.c").write_text(samples("c")["standalone_1"])
    ids = np.ones((1, 128), np.int64)
    for name, array in (("image", IMAGES), ("ids", ids), ("mask", ids)):
        np.save(name, array)
    np.savez("inputs", input_ids=ids, attention_mask=ids)
    for name in ("data", "examples", "short", "medium", "long"):
        np.savez(name, image=IMAGES, labels=[1, 2])
    np.savez("tokens", input_ids=ids)
    lookup = [helper.make_node("Gather", ["table", "input_ids"], ["logits"])]
    ports = [port("input_ids", "i8", ["n", "t"])], [port("logits", "f4", ["n", "t", 2])]
    onnx.save(make_model(lookup, *ports, table=np.array([[1, 2], [3, 5]], "f4")), "decoder.onnx")
    settings = os.environ | {"PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"}
    for text in COMMANDS[page]:
        line = text.replace("mpirun", str(ROOT / "scripts" / "mpirun_here.sh"))
        assert (
            subprocess.run(["bash", "-o", "pipefail", "-c", line], env=settings).returncode == 0
        ), line
    if page == "standalone":
        assert subprocess.check_output(["./a.out"], text=True) == "no error; 20 logits\n"


def run_python(name, **names):
    exec(samples("python")[name], names)
    return names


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


def test_the_python_page_classifies(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert run_python("python_1")["logits"].shape == (8, 10)


def test_the_python_page_patches(monkeypatch):
    monkeypatch.chdir(ROOT)
    script = samples("python")["python_2"] + "print(session.get_outputs()[0].name)"
    settings = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    assert subprocess.check_output([sys.executable, "-c", script], env=settings) == b"logits\n"


@pytest.mark.usefixtures("command")
def test_the_gguf_page_multiplies():
    write_gguf("model.gguf", {"blk.0.ffn_up.weight": random_blocks("Q8_0", (3, 32))})
    names = run_python("gguf_1", pl=plait)
    first = plait.asarray(np.eye(32, dtype="f4")[0], axes=["embed"])
    np.testing.assert_array_equal(names["layer"](first), np.asarray(names["up"])[:, 0])


def test_a_plait_file_is_edited_from_python(command):
    command("convert", CLASSIFIER, "-o", "model.plait")
    run_python("plait-file_1", json=json, safetensors=safetensors)
    assert (
        plait.InferenceSession("edited.plait").get_modelmeta().description == "Tells cats from dogs"
    )


@pytest.mark.usefixtures("command")
def test_the_decoding_loop_keeps_its_past():
    nodes = [
        helper.make_node("Concat", ["past_key_values.0", "input_ids"], ["present.0"], axis=1),
        helper.make_node("Gather", ["successors", "input_ids"], ["logits"]),
    ]
    axes = {
        "input_ids": "new",
        "attention_mask": "all",
        "position_ids": "new",
        "past_key_values.0": "past",
    }
    inputs = [port(name, "i8", [1, axis]) for name, axis in axes.items()]
    outputs = [port("logits", "f4", [1, "new", 5]), port("present.0", "i8", [1, None])]
    onnx.save(
        make_model(nodes, inputs, outputs, successors=np.roll(np.eye(5, dtype="f4"), 1, 1)),
        "gpt2.onnx",
    )
    session = run_python("state_1", np=np, plait=plait, prompt=np.array([[0, 1]]))["session"]
    assert session.get_state("past_key_values.0").tolist() == [[i % 5 for i in range(33)]]
