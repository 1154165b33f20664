"""What surrounds the library: its installation, its example and the check of its layers."""

import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import plait
import pytest

from consumer import (
    CLASSIFIER,
    LISTS,
    SOURCE,
    cpp_libraries_of_a_python_like_condas,
    run,
    run_with_cmake,
)
from folders import BUILD, ROOT
from manual import samples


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


def test_nothing_installed_looks_for_libraries_in_the_current_folder(prefix):
    headers = run("readelf", "--dynamic", prefix / "bin" / "plait", *prefix.rglob("libplait.so"))
    paths = re.findall(r"PATH\).*\[(.*)\]", headers)
    assert paths
    assert all(folder.startswith(("/", "$ORIGIN")) for path in paths for folder in path.split(":"))


def test_another_project_builds_against_the_installed_package(prefix, tmp_path):
    found = "find_package(plait 0.1 REQUIRED)"
    assert run_with_cmake(tmp_path, found, f"-DCMAKE_PREFIX_PATH={prefix}") == "10 caught"


def test_pkg_config_gives_the_flags_of_the_installation(prefix, tmp_path, monkeypatch):
    monkeypatch.setenv("PKG_CONFIG_PATH", str(next(prefix.rglob("pkgconfig"))))
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "plait"))
    (tmp_path / "main.cpp").write_text(SOURCE)
    run("c++", "-std=c++20", tmp_path / "main.cpp", *flags, "-o", tmp_path / "consumer")
    assert run(tmp_path / "consumer", CLASSIFIER) == "10 caught"


def test_a_c_project_builds_against_the_installation(prefix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PKG_CONFIG_PATH", str(next(prefix.rglob("pkgconfig"))))
    (tmp_path / "main.c").write_text(samples("c")["c-api_1"])
    (tmp_path / "model.onnx").symlink_to(CLASSIFIER)
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "plait"))
    run("cc", "-std=c99", "-pedantic-errors", "main.c", *flags)
    lists = LISTS.format("find_package(plait REQUIRED)").replace("CXX", "C").replace(".cpp", ".c")
    (tmp_path / "CMakeLists.txt").write_text(lists)
    run("cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    assert len(run("build/consumer").split()) == 10


@pytest.mark.debian
def test_the_debian_package_runs_and_needs_nothing_of_llvm(tmp_path):
    quickly = "CPACK_DEBIAN_COMPRESSION_TYPE=zstd"
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path, "-D", quickly)
    (package,) = tmp_path.glob("plait_*.deb")
    needs = run("dpkg-deb", "--field", package, "Depends")
    assert "libzip" in needs
    assert not re.search("llvm|-dev", needs)
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    assert "logits" in run(
        tmp_path / "root/usr/bin/plait",
        "show",
        CLASSIFIER,
        "--stage",
        "optimized",
        "--format",
        "json",
    )


def test_the_library_exports_nothing_of_llvm():
    symbols = run("nm", "--dynamic", "--defined-only", BUILD / "lib" / "libplait.so").splitlines()
    assert any("plait" in symbol for symbol in symbols)
    assert [symbol for symbol in symbols if re.search(r" (_Z[A-Z]*4llvm|LLVM)", symbol)] == []


def test_the_package_uses_the_libstdcxx_of_the_interpreter_or_of_its_conda_environment(tmp_path):
    """conda-forge's compiler is newer than the libstdc++ that another Python would choose."""
    conda = re.search(r"^PLAIT_CONDA_PREFIX:\w+=(.+)", (BUILD / "CMakeCache.txt").read_text(), re.M)
    folder = Path(conda[1], "lib") if conda else tmp_path
    loaded = cpp_libraries_of_a_python_like_condas(tmp_path, BUILD / "python")
    assert loaded == {str((folder / "libstdc++.so.6").resolve())}


def test_the_wheel_has_the_version_of_the_library():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["version"] == plait.__version__


def test_the_demo_classifies_real_images():
    output = run(BUILD / "examples" / "classify", CLASSIFIER)
    assert float(re.search(r"Accuracy on 10000 test images: ([\d.]+)%", output)[1]) > 90
    assert re.search(r"ankle boot +pullover +trousers +trousers +shirt +true", output)


def passes_the_layer_check(root, file, line):
    headers = ("ir/node.hpp", "base/error.hpp", "platform/file.hpp", "platform/terminal.hpp")
    for name, text in (*((f"src/{header}", "") for header in headers), (file, f"{line}\n")):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    script = [sys.executable, ROOT / "scripts" / "check_layers.py"]
    result = subprocess.run(script, cwd=root, capture_output=True, text=True, check=False)
    assert result.returncode == result.stderr.startswith(f"{file}:1: ")
    return result.returncode == 0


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
        ("src/platform/a.cpp", "<sys/mman.h>", True),
        ("src/platform/a.hpp", "<sys/mman.h>", False),
        ("src/platform/a.cpp", '"base/error.hpp"', False),
        ("src/base/a.cpp", "<sys/mman.h>", False),
        ("src/runtime/a.h", "<pthread.h>", False),
        ("src/runtime/a.h", "<stdint.h>", True),
        ("python/a.cpp", "<unistd.h>", False),
        ("cli/a.cpp", "<unistd.h>", False),
        ("cli/a.cpp", '"platform/terminal.hpp"', True),
        ("cli/a.cpp", '"platform/file.hpp"', False),
        ("examples/a.cpp", '"platform/terminal.hpp"', False),
    ],
)
def test_the_layer_check_finds_forbidden_includes(tmp_path, file, header, allowed):
    assert passes_the_layer_check(tmp_path, file, f"#include {header}") == allowed


@pytest.mark.parametrize(
    ("file", "line", "allowed"),
    [
        ("src/platform/a.cpp", 'read("/proc/meminfo");', True),
        ("src/runtime/a.cpp", 'read("/proc/meminfo");', False),
        ("src/runtime/a.cpp", 'read(root / "sys/fs/cgroup");', False),
        ("cli/a.cpp", """split('"', "/sys");""", False),
        ("src/backend/a.cpp", 'load("libcuda.so.1");', False),
        ("src/runtime/a.cpp", '// As in "/proc".', True),
        ("src/runtime/a.cpp", 'find("/processor", "a.source");', True),
    ],
)
def test_the_layer_check_finds_the_systems_files(tmp_path, file, line, allowed):
    assert passes_the_layer_check(tmp_path, file, line) == allowed
