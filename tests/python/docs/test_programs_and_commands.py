"""The whole programs and the commands of the README and the reference."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from folders import BUILD, ROOT
from manual import CLASSIFIER, PAGES, samples
from small_models import make_model, port

IMAGES = np.zeros((2, 1, 28, 28), np.float32)
PROGRAMS = {name: text for name, text in samples("cpp").items() if "int main" in text}
COMMANDS = {
    page.stem: lines
    for page in PAGES
    if (
        lines := re.findall(
            r"^    ((?:plait|cc|cp|mkdir|mpirun) .*)", page.read_text(), re.MULTILINE
        )
    )
}


def test_every_sample_is_named_by_a_test():
    tests = "".join(
        path.read_text()
        for path in [*(ROOT / "tests/docs").iterdir(), *(ROOT / "tests/python").rglob("*.py")]
    )
    for language in ("c", "cpp", "python"):
        for name, text in samples(language).items():
            named = f"samples/{name}.inc" if language == "cpp" else f'"{name}"'
            # test_c_api.py runs all the C of its page.
            is_run = text in PROGRAMS.values() or (language == "c" and name.startswith("c-api"))
            if not is_run and named not in tests:
                pytest.fail(f"no test runs the {language} sample {name}")
    for page in PAGES:
        # The README's shell block runs these tests.
        known = {"c", "cpp", "python", "text", *(["sh"] if page.parent == ROOT else [])}
        assert set(re.findall(r"```(\w+)", page.read_text())) <= known, page


@pytest.mark.usefixtures("command")
@pytest.mark.parametrize("source", set(PROGRAMS.values()), ids=lambda _: "program")
def test_a_whole_program_runs(source):
    Path("main.cpp").write_text(source)
    flags = [f"-I{ROOT}/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lplait"]
    subprocess.run(["c++", "-std=c++20", "main.cpp", *flags], check=True)
    shutil.copy(CLASSIFIER, "model.onnx")
    np.save("image.npy", IMAGES)
    assert subprocess.run(["./a.out"]).returncode == 0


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
