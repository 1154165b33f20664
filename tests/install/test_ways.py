"""The ways of installing that build Plait anew, from the last commit: `make test-install`."""

import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import tensor_example
from consumer import CLASSIFIER, cpp_libraries_of_a_python_like_condas, run, run_with_cmake
from folders import ROOT

SCRIPT = f"""
import numpy, plait
session = plait.InferenceSession({str(CLASSIFIER)!r})
print(session.run(None, {{"image": numpy.zeros((3, 1, 28, 28), "f4")}})[0].shape)
"""


@pytest.fixture
def place(tmp_path_factory, monkeypatch):
    """The same folder each time, so that ccache serves a second build."""
    folder = tmp_path_factory.getbasetemp() / "place"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("CMAKE_CXX_COMPILER_LAUNCHER", "ccache")
    return folder


def test_fetch_content(place):
    lines = f"""include(FetchContent)
        FetchContent_Declare(plait GIT_REPOSITORY file://{ROOT} GIT_TAG origin/HEAD)
        FetchContent_MakeAvailable(plait)"""
    assert run_with_cmake(place, lines) == "10 caught"


def test_add_subdirectory(place):
    run("git", "clone", "--quiet", ROOT, "build/_deps/plait-src")
    lines = "add_subdirectory(build/_deps/plait-src _deps/plait-build)"
    assert run_with_cmake(place, lines) == "10 caught"


def run_after_pip(*what):
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "--quiet", *what)
    place = Path.cwd()
    (packages,) = place.glob("env/lib/*/site-packages")
    assert cpp_libraries_of_a_python_like_condas(place, packages) == {str(place / "libstdc++.so.6")}
    tensor_example.write_files()
    run("env/bin/python", "-c", tensor_example.SOURCE + tensor_example.REPORT)
    tensor_example.check_files()
    assert "logits" in run("env/bin/plait", "show", CLASSIFIER)
    return run("env/bin/python", "-c", SCRIPT)


@pytest.mark.usefixtures("place")
def test_a_wheel():
    (wheel,) = (ROOT / "dist").glob("plait-*.whl")
    sources = {f"plait/{path.name}" for path in (ROOT / "python" / "plait").glob("*.*")}
    assert {"plait/py.typed", "plait/_tensors.pyi"} <= sources
    assert sources <= set(zipfile.ZipFile(wheel).namelist())
    assert run_after_pip(wheel) == "(3, 10)\n"


@pytest.mark.usefixtures("place")
def test_a_git_url():
    unoptimized = "--config-settings=cmake.define.CMAKE_CXX_FLAGS_RELEASE=-O0"
    assert run_after_pip(f"git+file://{ROOT}", unoptimized) == "(3, 10)\n"
