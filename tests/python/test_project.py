"""What surrounds the library: its installation, its example and the check of its layers."""

import re
import shutil
import subprocess
import sys
import tomllib

import numpy as np
import plait
import pytest

from folders import BUILD, ROOT

CLASSIFIER = ROOT / "examples" / "fashion_mnist" / "classifier.onnx"

CONSUMER_CMAKE = """
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)
find_package(plait 0.1 REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE plait::plait)
"""

CONSUMER_SOURCE = """
#include <plait/plait.hpp>
#include <iostream>

int main(int, char** argv) {
  const plait::Executable model = plait::compile(plait::load(argv[1]));
  const auto image = plait::Array::from(std::vector<float>(28 * 28), {1, 1, 28, 28});
  std::cout << model.run({image})[0].size();
  try {
    plait::load("absent.onnx");
  } catch (const plait::Error&) {
    std::cout << " caught";
  }
}
"""


def run(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation, moved since it was made."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_the_installed_command_uses_the_installed_library(prefix):
    assert "logits" in run(prefix / "bin" / "plait", "show", CLASSIFIER)
    assert re.search(
        f"libplait.* => {re.escape(str(prefix))}", run("ldd", prefix / "bin" / "plait")
    )


def test_another_project_builds_against_the_installed_package(prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(CONSUMER_CMAKE)
    (tmp_path / "main.cpp").write_text(CONSUMER_SOURCE)
    build = tmp_path / "build"
    run("cmake", "-S", tmp_path, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    assert run(build / "consumer", CLASSIFIER) == "10 caught"


def test_the_example_in_the_manual_compiles_and_runs_as_written(prefix, tmp_path, monkeypatch):
    manual = (ROOT / "docs" / "tensors.md").read_text()
    (tmp_path / "main.cpp").write_text(re.search(r"```cpp\n(.*?)```", manual, re.DOTALL)[1])
    (tmp_path / "CMakeLists.txt").write_text(CONSUMER_CMAKE)
    monkeypatch.chdir(tmp_path)
    run("cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    shutil.copy(CLASSIFIER, "model.onnx")
    np.save("image.npy", np.zeros((1, 1, 28, 28), np.float32))
    assert run("build/consumer") == ""


def test_the_library_exports_nothing_of_llvm():
    symbols = run("nm", "--dynamic", "--defined-only", BUILD / "lib" / "libplait.so").splitlines()
    assert any("plait" in symbol for symbol in symbols)
    assert [symbol for symbol in symbols if re.search(r" (_Z[A-Z]*4llvm|LLVM)", symbol)] == []


def test_the_wheel_has_the_version_of_the_library():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["version"] == plait.__version__


def test_the_demo_classifies_real_images():
    output = run(BUILD / "examples" / "classify", CLASSIFIER)
    assert float(re.search(r"Accuracy on 10000 test images: ([\d.]+)%", output)[1]) > 90
    assert re.search(r"ankle boot +pullover +trousers +trousers +shirt +true", output)


@pytest.mark.parametrize(
    ("file", "header", "allowed"),
    [
        ("src/loop/a.cpp", '"ir/node.hpp"', True),
        ("src/sym/a.cpp", '"ir/node.hpp"', False),
        ("src/sym/a.cpp", '"../ir/node.hpp"', False),
        ("cli/a.cpp", '"ir/node.hpp"', False),
        ("src/backend/llvm/a.cpp", "<llvm/IR/Module.h>", True),
        ("src/driver/a.cpp", "<llvm/IR/Module.h>", False),
        ("include/plait/a.hpp", "<vector>", True),
        ("include/plait/a.hpp", "<fmt/core.h>", False),
    ],
)
def test_the_layer_check_finds_forbidden_includes(tmp_path, file, header, allowed):
    for name, text in (("src/ir/node.hpp", ""), (file, f"#include {header}\n")):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    script = [sys.executable, ROOT / "scripts" / "check_layers.py"]
    result = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == (0 if allowed else 1)
    assert result.stderr.startswith(f"{file}:1: ") != allowed
