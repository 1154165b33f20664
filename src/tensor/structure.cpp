#include "tensor/structure.hpp"

#include "rewrite/flatten_function.hpp"

namespace plait::tensor {
namespace {

/// Larger constants are weights, which would be slow to compare at each read.
constexpr std::size_t compared_constant_bytes = 1024;

/// Whether an error at run time may cite the node's origin, which must then be the right one.
bool may_fail(const ir::Node& node) {
  return node.as<ir::Gather>() != nullptr || node.as<ir::Scatter>() != nullptr ||
         node.as<ir::ToExtent>() != nullptr || node.as<ir::Custom>() != nullptr;
}

class Writer : public rewrite::FunctionFlattener<Writer> {
 public:
  using FunctionFlattener::add;
  void add(const std::shared_ptr<const ir::Native>& native) {
    add(static_cast<const void*>(native.get()));
    pinned.natives.push_back(native);
  }
  void add(const Array& array) {
    add_all(array.dtype(), array.shape());
    if (array.bytes() > compared_constant_bytes) {
      add(array.data());
      pinned.constants.push_back(array);
    } else {
      add_elements(array);
    }
  }

  void add_node(const ir::Node& node) {
    const auto& [device, index, rank] = node.origin().place;
    add_all(node.op(), device, index, rank);
    if (may_fail(node)) add(message_prefix(node.origin()));
  }
  void add_subject(const std::string& text) { add(text); }
  void add_new(const sym::Symbol& symbol) {
    add_all(symbol.bounds().lowest, symbol.bounds().highest);
  }

  Pinned pinned;
};

}  // namespace

std::size_t Pinned::bytes() const {
  std::size_t total = 0;
  for (const Array& constant : constants) total += constant.bytes();
  return total;
}

Structure structure_of(const ir::Function& f) {
  Writer writer;
  writer.add(f);
  return {std::move(writer.key), std::move(writer.pinned)};
}

}  // namespace plait::tensor
