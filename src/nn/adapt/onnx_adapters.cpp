#include "nn/adapt/onnx_adapters.hpp"

#include <algorithm>
#include <array>

#include "base/scalar.hpp"
#include "driver/weights/transposes.hpp"
#include "formats/onnx/export/graph.hpp"

namespace plait::adapt {
namespace {

using onnx::NodeProto;

/// A node that applies a layer.
struct Application {
  const NodeProto* node;
  /// Which of its inputs is the matrix.
  std::size_t side;

  [[nodiscard]] bool transposes_data() const {
    return integer_attribute(*node, side == 1 ? "transA" : "transB") != 0;
  }
  [[nodiscard]] double alpha() const {
    const onnx::AttributeProto* attribute = find_attribute(*node, "alpha");
    return attribute == nullptr ? 1 : attribute->real;
  }
  [[nodiscard]] bool gives_product() const {
    if (node->op_type == "FusedMatMul" || node->op_type == "TransposeMatMul") {
      return !transposes_data() && integer_attribute(*node, "transBatchA") == 0 &&
             integer_attribute(*node, "transBatchB") == 0;
    }
    return node->op_type == "MatMul" || node->op_type == "Gemm" || node->op_type == "MatMulNBits";
  }
};

/// Empty unless each of the layer's labels is found. Nodes of one label may be of other layers.
std::vector<Application> applications_of(const onnx::GraphEditor& file, const LinearLayer& layer) {
  std::vector<Application> found;
  for (const std::string& label : layer.labels) {
    const std::size_t before = found.size();
    for (const NodeProto* node : file.labelled(label)) {
      for (std::size_t side = 0; side < std::min<std::size_t>(node->inputs.size(), 2); ++side) {
        if (file.constants_behind(node->inputs[side]).contains(layer.matrix.weight)) {
          found.push_back({node, side});
        }
      }
    }
    if (found.size() == before) return {};
  }
  return found;
}

Array scaled(const Array& array, double factor) {
  Array result = array.copy();
  for (std::int64_t i = 0; i < array.size(); ++i) {
    set_element(result, i,
                Scalar::from_double(array.dtype(), element(array, i).to_double() * factor));
  }
  return result;
}

void add_nodes(onnx::GraphEditor& file, const Adapter& adapter, const Application& application,
               const std::array<std::string, 2>& factors) {
  const NodeProto& node = *application.node;
  const DType dtype = adapter.layer.dtype;
  const DType wide = adapter.a.value.dtype();
  const auto add = [&](const char* op_type, std::vector<std::string> inputs, const char* role,
                       std::map<std::string, std::int64_t> attributes = {}) {
    std::string output = role == nullptr ? std::string(node.outputs[0])
                                         : file.new_name(adapter.layer.module + "." + role);
    file.add_after(node, {op_type, std::move(inputs), output, std::move(attributes)});
    return output;
  };
  const auto convert = [&](const std::string& x, DType to, const char* role) {
    return dtype == wide ? x : add("Cast", {x}, role, {{"to", onnx::writer::data_type_of(to)}});
  };
  const auto times = [&](const std::string& x, const std::string& factor, const char* role) {
    return add("MatMul", application.side == 1 ? std::vector{x, factor} : std::vector{factor, x},
               role);
  };
  std::string x = convert(std::string(node.inputs[1 - application.side]), wide, "lora_input");
  if (application.transposes_data()) x = add("Transpose", {x}, "lora_rows");
  const std::string change = times(times(x, factors[0], "lora_A"), factors[1], "lora_B");
  const std::string product = convert(file.rename_output(node), wide, "base_layer");
  convert(add("Add", {product, change}, dtype == wide ? nullptr : "lora_sum"), dtype, nullptr);
}

}  // namespace

bool can_hold_adapter(const onnx::GraphEditor& file, const LinearLayer& layer) {
  const std::vector<Application> all = applications_of(file, layer);
  return !all.empty() && std::ranges::all_of(all, &Application::gives_product);
}

void add_adapter_nodes(onnx::GraphEditor& file, const Adapter& adapter) {
  std::map<std::pair<std::size_t, double>, std::array<std::string, 2>> stored;
  for (const Application& application : applications_of(file, adapter.layer)) {
    const auto [entry, is_new] = stored.try_emplace({application.side, application.alpha()});
    if (is_new) {
      const auto laid_out = [&](const Array& factor) {
        return application.side == 1 ? driver::transposed(factor) : factor;
      };
      const Array b = scaled(adapter.b.value, adapter.scale() * application.alpha());
      entry->second = {file.add_initializer(adapter.a.name, laid_out(adapter.a.value)),
                       file.add_initializer(adapter.b.name, laid_out(b))};
    }
    add_nodes(file, adapter, application, entry->second);
  }
}

}  // namespace plait::adapt
