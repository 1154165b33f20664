"""The C API as C programs and ctypes use it: the manual's samples, under AddressSanitizer."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import plait
import pytest
from onnx import helper

from consumer import CLASSIFIER, run
from folders import BUILD, ROOT
from manual import samples
from onnx_models import parse
from small_models import identity, make_model, port

STRICT = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-pedantic-errors", "-Werror"]
HEADER = ROOT / "include" / "plait" / "c_api.h"
LIBRARY = BUILD / "lib"
EXAMPLE, *FUNCTIONS = (text for name, text in samples("c").items() if name.startswith("c-api"))


@pytest.fixture
def scores(command):
    """Puts a small classifier in the folder, and gives its scores for a black image."""
    generator = np.random.default_rng(0)
    weights = {
        name: generator.standard_normal(shape, np.float32)
        for name, shape in (("w", (784, 10)), ("b", 10))
    }
    nodes = [
        helper.make_node("Flatten", ["image"], ["pixels"]),
        helper.make_node("Gemm", ["pixels", "w", "b"], ["logits"]),
    ]
    ports = [port("image", "f4", ["batch", 1, 28, 28])], [port("logits", "f4", ["batch", 10])]
    onnx.save(make_model(nodes, *ports, **weights), "model.onnx")
    return weights["b"]


def run_sanitized(source):
    """The sanitizer fails a program that leaks, too."""
    flags = [f"-I{ROOT}/include", "-I.", f"-L{LIBRARY}", f"-Wl,-rpath,{LIBRARY}", "-lplait"]
    run("cc", "-std=c99", *STRICT, "-g", "-fsanitize=address", source, *flags)
    return run("env", "ASAN_OPTIONS=detect_leaks=1", "./a.out")


@pytest.mark.usefixtures("command")
def test_the_example_gives_the_scores_of_a_session():
    Path("model.onnx").symlink_to(CLASSIFIER)
    Path("main.c").write_text(EXAMPLE)
    image = np.zeros((1, 1, 28, 28), np.float32)
    (expected,) = plait.InferenceSession("model.onnx").run(None, {"image": image})
    assert np.array_equal(np.array(run_sanitized("main.c").split(), np.float32), expected[0])


def test_the_functions_of_the_manual_work(scores):
    decoder = parse(
        "int64[1, 1] token, int64[1, past] past",
        "out_all = Concat<axis = 1>(past, token) out = ReduceSum(out_all)",
    )
    concat, total = decoder.graph.node
    concat.input[0] = decoder.graph.input[1].name = "past_key_values.0"
    concat.output[0] = total.input[0] = decoder.graph.output[0].name = "present.0"
    onnx.save(decoder, "decoder.onnx")
    scale = parse("float x, float factor", "out = Mul(x, factor)", weights="float factor = {2}")
    onnx.save(scale, "scale.onnx")
    Path("samples.h").write_text("\n".join(FUNCTIONS))

    output = run_sanitized(Path(__file__).with_name("c_api_caller.c"))
    assert re.findall(r"image, axis \d: (.*)", output) == ["batch", "1", "28", "28"]
    first, second, third = map(float, re.findall(r"loss (.*)", output))
    assert first > second > third
    image = np.zeros((1, 1, 28, 28), np.float32)
    (tuned,) = plait.InferenceSession("tuned.onnx").run(None, {"image": image})
    assert np.flatnonzero(tuned[0] > scores).tolist() == [1, 7]


def run_python_sanitized(script):
    # The sanitizer must find the function that throws exceptions as the process starts.
    preloaded = (run("cc", f"-print-file-name={name}") for name in ("libasan.so", "libstdc++.so"))
    settings = {
        "LD_PRELOAD": " ".join(map(str.strip, preloaded)),
        "LD_LIBRARY_PATH": str(LIBRARY),
        "PYTHONMALLOC": "malloc",
        # Python itself frees less than all, so only the report can tell whose a leak is.
        "LSAN_OPTIONS": "exitcode=0",
    }
    return subprocess.run(
        [sys.executable, "-Sc", script], env=os.environ | settings, capture_output=True, text=True
    )


def test_ctypes_runs_a_model_and_gets_a_message(scores):
    failure = "print(plait.plait_session_open(b'absent.onnx', None, byref(session)))\n"
    script = samples("python")["c-api_1"] + failure + "print(plait.plait_last_error())"
    result = run_python_sanitized(script)
    assert not re.search("ERROR: AddressSanitizer|libplait", result.stderr), result.stderr
    printed, status, message = result.stdout.splitlines()
    assert np.array_equal(ast.literal_eval(printed), scores)
    assert (result.returncode, status, "absent.onnx" in message) == (0, "1", True)


@pytest.mark.usefixtures("scores")
def test_the_sanitizer_sees_what_either_example_would_leak(capfd):
    Path("main.c").write_text(EXAMPLE.replace("plait_outputs_free(outputs);", "outputs = NULL;"))
    with pytest.raises(subprocess.CalledProcessError):
        run_sanitized("main.c")
    assert "LeakSanitizer" in capfd.readouterr().err
    script = samples("python")["c-api_1"].replace("plait.plait_outputs_free(outputs)", "")
    assert "libplait" in run_python_sanitized(script + "outputs.value = None").stderr


def test_the_library_exports_just_the_functions_of_the_header():
    code = run("cc", "-E", "-P", HEADER)
    exported = run("nm", "-D", "--defined-only", "-j", LIBRARY / "libplait.so").split()
    assert {name for name in exported if name.startswith("plait_")} == set(
        re.findall(r"(plait_\w+)\(", code)
    )


def test_no_struct_has_padding():
    run("cc", "-std=c99", *STRICT, "-Wpadded", "-Wstrict-prototypes", "-fsyntax-only", HEADER)


def test_the_header_shares_a_file_with_the_others(command):
    onnx.save(identity("f4", [2], "plait_tensor", "plait_port"), "model.onnx")
    command("compile", "model.onnx", "-o", ".", "--name", "plait")
    headers = ["<plait/c_api.h>", "<plait/custom.h>", '"plait.h"']
    for language, standard in (("c", "c99"), ("c++", "c++20")):
        for order in (headers, headers[::-1]):
            Path("main.c").write_text("".join(f"#include {name}\n" for name in order * 2))
            flags = [f"-x{language}", f"-std={standard}", *STRICT, f"-I{ROOT}/include"]
            run("cc", *flags, "-fsyntax-only", "main.c")
