#include "formats/onnx/custom.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/ops/table.hpp"
#include "formats/onnx/proto/functions.hpp"
#include "formats/onnx/proto/order.hpp"
#include "ir/build.hpp"
#include "ir/control/control.hpp"

namespace plait::onnx {
namespace {

/// The number of nodes, by domain and op.
using OpCounts = std::map<std::pair<std::string_view, std::string_view>, int>;

bool can_be_opaque(const NodeProto& node, const Declarations& declarations) {
  const auto is_given = [](std::string_view name) { return !name.empty(); };
  const auto is_typed = [&](std::string_view name) {
    return name.empty() || declarations.contains(name);
  };
  const auto is_graph = [](const AttributeProto& attribute) { return attribute.graph != nullptr; };
  return node.domain != "ai.onnx.ml" && std::ranges::any_of(node.outputs, is_given) &&
         std::ranges::all_of(node.outputs, is_typed) &&
         std::ranges::none_of(node.attributes, is_graph);
}

bool is_unknown(const NodeProto& node, const ir::Definitions& definitions) {
  return find_definition(definitions, node) == nullptr &&
         find_builder(node.domain, node.op_type) == nullptr;
}

void count_unsupported(const GraphProto& graph, const ir::Definitions& definitions,
                       OpCounts& counts) {
  const Declarations declarations = declarations_of(graph);
  for (const NodeProto& node : graph.nodes) {
    if (is_unknown(node, definitions) && !can_be_opaque(node, declarations)) {
      ++counts[{node.domain.empty() ? "ai.onnx" : node.domain, node.op_type}];
    }
  }
}

ir::Attribute custom_attribute(const AttributeProto& given, Storage& storage) {
  const std::string name(given.name);
  using enum AttributeProto::Kind;
  switch (given.kind) {
    case real: return {name, Array::from(std::vector{given.real}, {})};
    case integer: return {name, Array::from(Integers{given.integer}, {})};
    case reals: return {name, Array::from(given.reals, {std::ssize(given.reals)})};
    case integers: return {name, Array::from(given.integers, {std::ssize(given.integers)})};
    case tensor: return {name, to_array(given.tensor, storage)};
    case text: return {name, std::string(given.text)};
    case texts: return {name, std::vector<std::string>(given.texts.begin(), given.texts.end())};
    default: fail("the attribute \"{}\" must be numbers, strings or a tensor", name);
  }
}

ir::Attributes custom_attributes(const NodeProto& node, Storage& storage) {
  ir::Attributes attributes;
  attributes.reserve(node.attributes.size());
  for (const AttributeProto& given : node.attributes) {
    attributes.push_back(custom_attribute(given, storage));
  }
  return attributes;
}

Values custom_operands(Call& call) {
  std::size_t count = call.input_count();
  while (count > 0 && call.item(count - 1).is_absent()) --count;
  Values operands;
  operands.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    operands.push_back(
        call.optional_input(i).value_or(ir::constant(Array::allocate(DType::f32, {0}))));
  }
  return operands;
}

/// Adds the extents that are new to `extents`, and to the symbols of `op`.
ir::Type opaque_type(const ValueInfoProto& info, NamedExtents& extents, ir::Custom& op) {
  ir::Type type = {to_dtype(info.data_type)};
  for (const Dimension& dimension : info.shape.value_or(std::vector<Dimension>{})) {
    if (dimension.value >= 0) {
      type.shape.emplace_back(dimension.value);
    } else if (const auto found = extents.find(dimension.name); found != extents.end()) {
      type.shape.push_back(found->second);
    } else {
      const ir::Symbol& symbol = op.symbols.emplace_back(
          ir::Symbol::extent(dimension_name(dimension, info.name, type.shape.size())));
      if (is_named(dimension)) extents.emplace(dimension.name, symbol);
      type.shape.emplace_back(symbol);
    }
  }
  return type;
}

}  // namespace

Declarations declarations_of(const GraphProto& graph) {
  Declarations declarations;
  for (const auto* infos : {&graph.outputs, &graph.value_info}) {
    for (const ValueInfoProto& info : *infos) {
      if (info.data_type != 0 && info.shape) declarations.emplace(info.name, &info);
    }
  }
  return declarations;
}

const ir::Definition* find_definition(const ir::Definitions& definitions, const NodeProto& node) {
  for (const ir::Definition& definition : definitions | std::views::reverse) {
    const bool is_default = definition.domain == "ai.onnx" && node.domain.empty();
    if (definition.kind == node.op_type && (is_default || definition.domain == node.domain)) {
      return &definition;
    }
  }
  return nullptr;
}

void refuse_unsupported_ops(const GraphProto& graph, const ir::Definitions& definitions) {
  OpCounts counts;
  for (const GraphProto* part : graphs_within(graph)) count_unsupported(*part, definitions, counts);
  if (counts.empty()) return;
  fail("unsupported op{}: {}", counts.size() == 1 ? "" : "s",
       join(counts, ", ", [](const auto& entry) {
         const auto& [op, count] = entry;
         return fmt::format("{} (domain {}, {} node{})", op.second, op.first, count,
                            count == 1 ? "" : "s");
       }));
}

std::set<std::pair<std::string, std::string>> opaque_ops(const Source& source) {
  const InlinedModel model(source);
  std::set<std::pair<std::string, std::string>> ops;
  for (const GraphProto* part : graphs_within(model.graph())) {
    for (const NodeProto& node : part->nodes) {
      if (is_unknown(node, source.definitions)) ops.emplace(node.domain, node.op_type);
    }
  }
  return ops;
}

Values build_defined(const ir::Definition& definition, const NodeProto& node, Call& call,
                     Storage& storage) {
  return definition.build(custom_operands(call), custom_attributes(node, storage));
}

Values build_opaque(const NodeProto& node, Call& call, const Declarations& declarations,
                    const NamedExtents& extents, Storage& storage) {
  ir::Custom op = {.kind = std::string(node.op_type),
                   .domain = std::string(node.domain),
                   .attributes = custom_attributes(node, storage)};
  NamedExtents known = extents;
  for (const std::string_view name : node.outputs) {
    op.types.push_back(name.empty() ? ir::Type{DType::f32, {0}}
                                    : opaque_type(*declarations.at(name), known, op));
  }
  return ir::make_control(std::move(op), custom_operands(call), call.effects());
}

}  // namespace plait::onnx
