#include "formats/onnx/ops/table.hpp"

#include <map>

namespace plait::onnx {
namespace {

std::map<std::string_view, Builder> make_table() {
  std::map<std::string_view, Builder> table;
  for (const auto family :
       {activation_ops, arithmetic_ops, attention_ops, contraction_ops, generator_ops, indexing_ops,
        normalization_ops, reduction_ops, reshaping_ops, resizing_ops, slicing_ops, window_ops}) {
    for (const auto& [name, builder] : family()) table.emplace(name, builder);
  }
  return table;
}

}  // namespace

const Builder* find_builder(std::string_view op_type) {
  static const std::map<std::string_view, Builder> table = make_table();
  const auto row = table.find(op_type);
  return row == table.end() ? nullptr : &row->second;
}

Values build(const Builder& builder, Call& call) {
  return std::visit([&](auto function) { return Values{function(call)}; }, builder);
}

}  // namespace plait::onnx
