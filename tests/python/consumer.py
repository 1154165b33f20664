"""A user's project, which runs a model."""

import subprocess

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
