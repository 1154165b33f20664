#include "schedule/plan/assembly.hpp"

#include <algorithm>
#include <utility>

#include "ir/build.hpp"
#include "ir/packed/winograd.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/uses.hpp"
#include "schedule/node_traits.hpp"
#include "schedule/plan/growing_concats.hpp"

namespace plait::schedule {
namespace {

/// Each part is a launch, which costs more than copying a few elements does.
constexpr std::int64_t least_assembled_elements = 4096;
/// A kernel that picks among more parts takes long to compile, so such a concat is always
/// assembled.
constexpr std::size_t most_fused_parts = 16;
/// A longer sum of extents gets a symbol, or the starts of all parts would grow with their square.
constexpr std::size_t most_terms_of_a_start = 4;

using Nodes = std::unordered_set<const ir::Node*>;
using Homes = std::unordered_map<const ir::Node*, const ir::Node*>;

bool joins_parts(const ir::Node& node) {
  const auto* pad = node.as<ir::Pad>();
  if (pad == nullptr) return node.as<ir::Concat>() != nullptr;
  return std::ranges::all_of(ir::joined(pad->before, pad->after),
                             [](const Expr& count) { return prove_less_equal(0, count); });
}

/// Whether the reader needs its operand in memory, or is itself likely to be stored.
bool reads_from_memory(const rewrite::Use& use) {
  const ir::Node* reader = use.consumer;
  return reader == nullptr || joins_parts(*reader) || reader->as<ir::Conv>() != nullptr ||
         reader->as<ir::Pool>() != nullptr || reader->as<ir::Contract>() != nullptr ||
         reader->as<ir::Custom>() != nullptr || name_of(reader->op()) == "from_words" ||
         name_of(reader->op()) == ir::winograd_output_kind;
}

/// Whether the reader may mix the parts of a concat, as the phases of a transposed convolution are
/// mixed. It would then have to choose among them for each pixel.
bool interleaves_parts(const Value& whole, const rewrite::Use& use) {
  const auto* concat = whole.as<ir::Concat>();
  return concat != nullptr && concat->axis > 1 && concat->axis < whole.rank() - 1 &&
         (use.consumer->as<ir::Reshape>() != nullptr || use.consumer->as<ir::Permute>() != nullptr);
}

/// The wide concats and the `growing` ones; and those concats and pads that are read from memory,
/// and of which most comes from anchors' kernels, whose results would be stored only to be copied.
Nodes find_worth_assembling(const ir::Function& function, const rewrite::Uses& uses,
                            const Homes& growing, const Nodes& copied) {
  Nodes chosen;
  const NodeTraits traits(function);
  for (const ir::NodePtr& node : function.nodes()) {
    const Value whole = {node, 0};
    if (!joins_parts(*node)) continue;
    if (node->operands().size() > most_fused_parts || growing.contains(node.get())) {
      chosen.insert(node.get());
    }
    const auto needs_whole = [&](const rewrite::Use& use) {
      return reads_from_memory(use) || interleaves_parts(whole, use);
    };
    if (copied.contains(node.get()) || std::ranges::none_of(uses.of(whole), needs_whole)) continue;
    std::int64_t saved = 0;
    for (const Value& part : node->operands()) {
      const bool is_written_anyway =
          traits.follows_anchor(part) || chosen.contains(part.node.get());
      if (is_written_anyway && uses.count(part) == 1) saved += likely(part.type().elements());
    }
    if (saved >= std::max(least_assembled_elements, likely(whole.type().elements()) / 2)) {
      chosen.insert(node.get());
    }
  }
  return chosen;
}

/// `is_whole` marks a part that is assembled itself, and lies within this whole.
struct Part {
  Value value;
  bool is_whole = false;
};

Value assemble(const std::vector<Part>& parts, int axis, Assembly& assembly) {
  std::vector<Value> operands;
  operands.reserve(parts.size());
  for (const auto& [value, is_whole] : parts) {
    // What can be fused joins the kernel of this copy, and anything else is really copied. Only the
    // whole uses it, so it comes after the binders of the whole's extents.
    operands.push_back(is_whole ? value : ir::make(ir::Reshape{value.shape()}, {value}));
  }
  Value whole = ir::make(ir::Concat{axis}, operands);
  assembly.wholes.insert(whole);
  std::set<Symbol> known = symbols_in(whole.shape());
  const auto is_known = [&](const Symbol& symbol) { return known.contains(symbol); };
  Index corner(whole.rank(), 0);
  for (const Value& operand : operands) {
    Expr& start = corner[axis];
    if (start.terms().size() > most_terms_of_a_start &&
        std::ranges::all_of(symbols_in({start}), is_known)) {
      const Symbol symbol = Symbol::extent("start", likely(start));
      assembly.starts[whole].emplace_back(symbol, std::exchange(start, symbol));
      known.insert(symbol);
    }
    assembly.corners.emplace(operand, Element{whole, corner});
    start = start + operand.shape()[axis];
  }
  return whole;
}

Value assemble_borders(Part inside, const ir::Pad& op, const Value& fill, Assembly& assembly) {
  for (int axis = inside.value.rank(); axis-- > 0;) {
    std::vector<Part> parts;
    const auto add_border = [&](const Expr& count) {
      Shape shape = inside.value.shape();
      shape[axis] = count;
      if (count != 0) parts.push_back({broadcast_to(fill, shape)});
    };
    add_border(op.before[axis]);
    parts.push_back(inside);
    add_border(op.after[axis]);
    if (parts.size() > 1) inside = {assemble(parts, axis, assembly), true};
  }
  return inside.value;
}

/// A result that is a reshape would have its operand's memory.
Value copy_through_a_slice(const Value& x) {
  return ir::make(
      ir::Slice{.starts = Shape(x.rank(), 0), .steps = Shape(x.rank(), 1), .shape = x.shape()},
      {x});
}

}  // namespace

Element Assembly::locate(Element element) const {
  for (auto part = corners.find(element.value); part != corners.end();
       part = corners.find(element.value)) {
    const auto& [whole, corner] = part->second;
    for (std::size_t i = 0; i < corner.size(); ++i) element.index[i] = element.index[i] + corner[i];
    element.value = whole;
  }
  return element;
}

std::vector<Value> Assembly::roots() const {
  std::vector<Value> values(wholes.begin(), wholes.end());
  for (const auto& [part, corner] : corners) values.push_back(part);
  return values;
}

ir::Function assemble_in_place(const ir::Function& given, bool assemble_results,
                               Assembly& assembly) {
  if (std::ranges::none_of(given.nodes(), [](const auto& node) { return joins_parts(*node); })) {
    return given;
  }
  ir::Function function = nest_growing_concats(given);
  const rewrite::Uses uses(function);
  Nodes copied;
  for (const Value& result : function.results()) {
    if (!assemble_results) copied.insert(without_reshapes(result).node.get());
  }
  const Homes growing = find_growing_in_place(function, uses);
  const auto chosen = find_worth_assembling(function, uses, growing, copied);
  if (chosen.empty()) return function;

  return rewrite::rebuild(
      function, [&](const ir::NodePtr& node, const ir::Node& original) -> std::vector<Value> {
        if (!chosen.contains(&original)) return results_of(node);
        std::vector<Part> parts;
        for (const Value& operand : node->operands()) {
          const Value& before = original.operands()[parts.size()];
          const auto home = growing.find(before.node.get());
          const bool lies_within =
              uses.count(before) == 1 || (home != growing.end() && home->second == &original);
          parts.push_back({operand, lies_within && assembly.wholes.contains(operand)});
        }
        if (const auto* op = node->as<ir::Pad>()) {
          return {assemble_borders(parts[0], *op, parts[1].value, assembly)};
        }
        const Value whole = assemble(parts, node->as<ir::Concat>()->axis, assembly);
        return {copied.contains(&original) ? copy_through_a_slice(whole) : whole};
      });
}

}  // namespace plait::schedule
