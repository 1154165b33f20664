#include "formats/onnx/proto/opsets.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "formats/onnx/ops/table.hpp"
#include "formats/onnx/proto/order.hpp"

namespace plait::onnx {
namespace {

bool has_built_in_op(const GraphProto& graph, std::string_view domain) {
  return std::ranges::any_of(graphs_within(graph), [&](const GraphProto* part) {
    return std::ranges::any_of(part->nodes, [&](const NodeProto& node) {
      return node.domain == domain && find_builder(domain, node.op_type) != nullptr;
    });
  });
}

}  // namespace

void refuse_newer_opsets(const GraphProto& graph, const Opsets& opsets) {
  for (const auto& [domain, version] : opsets) {
    if (domain == default_domain && version > newest_default_opset) {
      fail(
          "it is of opset {0}, but the newest that Plait knows is {1}; export it with "
          "opset_version={1}, or convert it in Python with "
          "onnx.version_converter.convert_version(model, {1})",
          version, newest_default_opset);
    }
    // ONNX Runtime's tools list every domain that they know, whether the model uses it or not.
    if (domain == microsoft_domain && version > newest_microsoft_opset &&
        has_built_in_op(graph, domain)) {
      fail(
          "it is of opset {} of {}, but the newest that Plait knows is {}; export it without "
          "ONNX Runtime's optimizations",
          version, domain, newest_microsoft_opset);
    }
  }
}

}  // namespace plait::onnx
