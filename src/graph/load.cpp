#include "driver/load.hpp"

#include <plait/custom.hpp>

#include "graph/attributes.hpp"
#include "graph/tensor_code.hpp"

namespace plait {
namespace {

ir::Definitions definitions_of(const LoadOptions& options) {
  ir::Definitions definitions;
  definitions.reserve(options.custom_ops.size());
  for (const graph::CustomOp& op : options.custom_ops) {
    const auto build = [op](const tensor::Values& operands, const ir::Attributes& settings) {
      graph::TensorCode code("custom op");
      return code.values_for(op(code.tensors_for(operands), graph::attributes_of(settings), {}));
    };
    definitions.push_back({op.domain == "ai.onnx" ? "" : op.domain, op.name, build});
  }
  return definitions;
}

}  // namespace

Model load(const std::filesystem::path& path, const LoadOptions& options) {
  return driver::load_defined(path, definitions_of(options));
}

Model load_bytes(std::span<const std::byte> bytes, const LoadOptions& options) {
  return driver::load_defined(bytes, definitions_of(options));
}

}  // namespace plait
