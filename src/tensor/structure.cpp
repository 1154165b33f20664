#include "tensor/structure.hpp"

#include <unordered_map>

#include "ir/flatten.hpp"

namespace plait::tensor {
namespace {

/// Larger constants are weights, which would be slow to compare at each read.
constexpr std::size_t compared_constant_bytes = 1024;

/// Whether an error at run time may cite the node's origin, which must then be the right one.
bool may_fail(const ir::Node& node) {
  return node.as<ir::Gather>() != nullptr || node.as<ir::Scatter>() != nullptr ||
         node.as<ir::ToExtent>() != nullptr || node.as<ir::Custom>() != nullptr;
}

class Writer : public ir::Flattener<Writer> {
 public:
  using Flattener::add;

  void add(const ir::Function& f) {
    std::unordered_map<const ir::Node*, std::size_t> numbers;
    const auto add_values = [&](const std::vector<ir::Value>& values) {
      add(values.size());
      for (const ir::Value& value : values) add_all(numbers.at(value.node.get()), value.index);
    };
    add_all(f.parameters().size(), f.nodes().size());
    for (const ir::NodePtr& node : f.nodes()) {
      numbers.emplace(node.get(), numbers.size());
      add(node->op());
      add_values(node->operands());
      const auto& [device, index, rank] = node->origin().place;
      add_all(device, index, rank);
      if (may_fail(*node)) add(message_prefix(node->origin()));
    }
    add_values(f.results());
    add(f.effects().checks);
  }

  void add(const std::shared_ptr<const ir::Function>& region) {
    add(region != nullptr);
    if (region != nullptr) add(*region);
  }
  void add(const std::shared_ptr<const ir::Native>& native) {
    add(static_cast<const void*>(native.get()));
    structure.pinned.natives.push_back(native);
  }
  void add(const ir::Check& check) {
    add_all(check.relation, check.left, check.right, check.subject);
  }
  void add(const ir::Expr& expr) { add_all(expr.offset(), expr.terms()); }
  void add(const sym::Term& term) { add_all(term.coefficient, term.factors); }
  void add(const sym::Atom& atom) {
    add_all(atom.kind, atom.left, atom.right);
    if (atom.symbol) add(*atom.symbol);
  }
  void add(const sym::Symbol& symbol) {
    const std::size_t number = symbols_.emplace(symbol, symbols_.size()).first->second;
    add_all(number, symbol.bounds().lowest, symbol.bounds().highest);
  }
  void add(const Array& array) {
    add_all(array.dtype(), array.shape());
    if (array.bytes() > compared_constant_bytes) {
      add(array.data());
      structure.pinned.constants.push_back(array);
    } else if (array.bytes() > 0) {
      structure.key.append(static_cast<const char*>(array.data()), array.bytes());
    }
  }
  void add(const std::string& text) {
    add(text.size());
    structure.key += text;
  }
  template <class T>
    requires std::is_integral_v<T> || std::is_pointer_v<T>
  void add(T value) {
    structure.key.append(reinterpret_cast<const char*>(&value), sizeof(T));
  }

  Structure structure;

 private:
  std::map<sym::Symbol, std::size_t> symbols_;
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
  return std::move(writer.structure);
}

}  // namespace plait::tensor
