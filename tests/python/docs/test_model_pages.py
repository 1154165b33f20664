"""The Python samples of the reference's pages about models and their files."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import plait
import pytest
import safetensors.numpy
from onnx import helper

from folders import BUILD, ROOT
from gguf_files import random_blocks, write_gguf
from manual import CLASSIFIER, run_python, samples
from small_models import make_model, port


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
