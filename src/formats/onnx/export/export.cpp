#include "formats/onnx/export/export.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "formats/onnx/export/encode.hpp"
#include "formats/onnx/export/writer.hpp"
#include "formats/unique_names.hpp"

namespace plait::onnx::writer {
namespace {

/// Runtimes take extents of one name to be equal, but two symbols may have the same.
class ExtentNames {
 public:
  std::vector<Extent> describe(const Shape& shape) {
    std::vector<Extent> extents;
    for (const Expr& extent : shape) extents.push_back({extent.constant(), name_of(extent)});
    return extents;
  }

 private:
  std::string name_of(const Expr& extent) {
    if (extent.constant()) return "";
    const auto found = std::ranges::find(named_, extent, &std::pair<Expr, std::string>::first);
    if (found != named_.end()) return found->second;
    return named_.emplace_back(extent, names_.take(to_string(extent))).second;
  }

  std::vector<std::pair<Expr, std::string>> named_;
  UniqueNames names_;
};

std::unique_ptr<Graph> graph_of(const plait_file::Contents& model, int opset) {
  // That one holds for any values of the weights, so the file can be trained.
  const ir::Function& f = model.unfolded ? *model.unfolded : model.function;
  auto graph = std::make_unique<Graph>(opset);
  const WeightIndex index(model.weights);
  Writer writer(*graph, index, model.weights);
  ExtentNames names;

  std::vector<ir::Symbol> unbound = f.parameter_symbols();
  Views arguments;
  for (const ir::Value& x : f.parameters()) {
    const std::string& name = model.inputs.at(arguments.size()).name;
    const Var input = graph->add_input(x.dtype(), names.describe(x.shape()), name);
    writer.extents.bind_from(input, x.shape(), unbound);
    arguments.push_back(whole(input, x.shape()));
  }
  const Views results = writer.write(f, arguments);
  for (std::size_t i = 0; i < results.size(); ++i) {
    graph->add_output(dense(writer.extents, results[i]), names.describe(f.results()[i].shape()),
                      model.outputs.at(i).name);
  }
  return graph->needed_opset > opset ? graph_of(model, graph->needed_opset) : std::move(graph);
}

}  // namespace
}  // namespace plait::onnx::writer

namespace plait::onnx {

void export_model(const std::filesystem::path& path, const plait_file::Contents& model,
                  std::size_t largest_file) {
  std::unique_ptr<writer::Graph> graph;
  try {
    if (model.outputs.empty()) fail("an ONNX model needs an output");
    graph = writer::graph_of(model, writer::usual_opset);
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
  write_output(path, [&](Output& output) { encode(*graph, model.metadata, output); }, largest_file);
}

}  // namespace plait::onnx
