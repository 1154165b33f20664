// Writes programs as ONNX, for tests/python/test_to_onnx.py to run on ONNX Runtime.
//
//     plait_onnx_cases ops FOLDER           the op cases
//     plait_onnx_cases random FOLDER COUNT  random graphs
//     plait_onnx_cases again FOLDER         each FOLDER/NAME.onnx, from Plait's graph of it
//
// The first two give NAME.onnx, and NAME.safetensors with each run's inputs and the interpreter's
// outputs. The last gives NAME.written. What is refused gives NAME.error, with the reason.

#include <fmt/format.h>
#include <plait/error.hpp>

#include <algorithm>
#include <fstream>

#include "formats/onnx/export/export.hpp"
#include "formats/onnx/import.hpp"
#include "formats/onnx/weights/weights.hpp"
#include "formats/safetensors.hpp"
#include "formats/snapshot.hpp"
#include "reference/interpreter.hpp"
#include "support/op_cases/op_cases.hpp"
#include "support/random_graph.hpp"

namespace plait::test {
namespace {

namespace fs = std::filesystem;

std::vector<Port> numbered(const char* prefix, std::size_t count) {
  std::vector<Port> ports(count);
  for (std::size_t i = 0; i < count; ++i) ports[i].name = fmt::format("{}{}", prefix, i);
  return ports;
}

void write_trial(const fs::path& folder, const std::string& name, const Trial& trial) {
  const ir::Function& f = trial.function;
  try {
    onnx::export_model(folder / (name + ".onnx"), {f, numbered("x", f.parameters().size()),
                                                   numbered("y", f.results().size())});
  } catch (const Error& error) {
    std::ofstream(folder / (name + ".error")) << error.what();
    return;
  }
  Safetensors data = {{}, {{"runs", std::to_string(trial.runs.size())}}};
  for (std::size_t i = 0; i < trial.tolerances.size(); ++i) {
    const Tolerance& limit = trial.tolerances[i];
    data.metadata[fmt::format("y{}", i)] =
        fmt::format("{} {} {}", limit.ulps, limit.absolute, limit.of_largest);
  }
  for (std::size_t run = 0; run < trial.runs.size(); ++run) {
    const auto add = [&](const char* prefix, const std::vector<Array>& arrays) {
      for (std::size_t i = 0; i < arrays.size(); ++i) {
        data.arrays.emplace_back(fmt::format("{}/{}{}", run, prefix, i), arrays[i]);
      }
    };
    const std::vector<Array> arguments = trial.arguments(trial.runs[run]);
    add("x", arguments);
    add("y", reference::interpret(f, arguments));
  }
  write_safetensors(folder / (name + ".safetensors"), data);
}

/// Each dtype at symbolic sizes, and the first also fixed at its typical and its smallest sizes.
void write_op_cases(const fs::path& folder) {
  for (const OpCase& op_case : op_cases()) {
    for (const DType dtype : op_case.dtypes) {
      write_trial(folder, fmt::format("{}-{}", op_case.name, to_string(dtype)),
                  op_case.symbolic(dtype));
    }
    const DType dtype = op_case.dtypes.front();
    for (std::size_t i = 0; i < op_case.runs.size(); ++i) {
      const Sizes& sizes = op_case.runs[i];
      if (i > 0 && std::ranges::min(sizes) > 1) continue;
      write_trial(folder, fmt::format("{}-fixed{}", op_case.name, i), op_case.fixed(dtype, sizes));
    }
  }
}

void write_again(fs::path path) {
  try {
    const onnx::Imported model = onnx::import_model(snapshot_of(OpenFile(path)), path);
    if (!model.function) throw Error("no single graph: " + model.obstacle);
    onnx::export_model(path.replace_extension(".written"),
                       {*model.function, model.inputs, model.outputs, list_weights(model.source)});
  } catch (const Error& error) {
    std::ofstream(path.replace_extension(".error")) << error.what();
  }
}

}  // namespace
}  // namespace plait::test

/// Takes the place of the C library's. Thousands of scratch files need not wait for the disk.
extern "C" int fsync(int /*descriptor*/) { return 0; }

int main(int argc, char** argv) {
  using namespace plait::test;
  const std::vector<std::string> words(argv, argv + argc);
  const std::string& task = words.at(1);
  const fs::path folder = words.at(2);
  if (task == "ops") {
    write_op_cases(folder);
  } else if (task == "random") {
    for (int seed = 0; seed < std::stoi(words.at(3)); ++seed) {
      write_trial(folder, fmt::format("seed{}", seed), random_graph(seed, CFunctions::none));
    }
  } else {
    for (const fs::path& path : std::vector<fs::path>(fs::directory_iterator(folder), {})) {
      if (path.extension() == ".onnx") write_again(path);
    }
  }
}
