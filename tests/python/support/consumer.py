"""A user's project, which runs a model."""

import shutil
import subprocess
import sysconfig

from folders import ROOT

CLASSIFIER = ROOT / "examples" / "fashion_mnist" / "classifier.onnx"

LISTS = """
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)
{}
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE plait::plait)
"""

SOURCE = """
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


def run_with_cmake(folder, getting_plait, *flags):
    (folder / "CMakeLists.txt").write_text(LISTS.format(getting_plait))
    (folder / "main.cpp").write_text(SOURCE)
    run("cmake", "-S", folder, "-B", folder / "build", "-G", "Ninja", *flags)
    run("cmake", "--build", folder / "build")
    return run(folder / "build" / "consumer", CLASSIFIER)


def cpp_libraries_of_a_python_like_condas(folder, package_folder):
    """The copies of libstdc++ that are loaded once such a Python has imported Plait.

    Like conda's, it has an RPATH that leads to a libstdc++ of its own, which is in `folder`.
    """
    shutil.copy(run("c++", "-print-file-name=libstdc++.so.6").strip(), folder)
    source = (
        "int Py_BytesMain(int, char**); int main(int n, char** a) { return Py_BytesMain(n, a); }"
    )
    (folder / "python.c").write_text(source)
    library = f"-lpython{sysconfig.get_config_var('LDVERSION')}"
    rpath = "-Wl,--disable-new-dtags,-rpath,$ORIGIN"
    run("cc", folder / "python.c", library, rpath, "-o", folder / "python")
    paths = [str(package_folder), sysconfig.get_path("purelib")]
    script = (
        f"import sys; sys.path[:0] = {paths}; import plait; print(open('/proc/self/maps').read())"
    )
    return {word for word in run(folder / "python", "-c", script).split() if "libstdc++" in word}
