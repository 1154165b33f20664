#include "transform/compute_only_sliced.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "ir/build.hpp"
#include "ir/decomposable/attention.hpp"
#include "rewrite/constants.hpp"
#include "rewrite/rebuild.hpp"
#include "transform/autodiff/standard_composites.hpp"

namespace plait::transform {
namespace {

using ir::Expr;
using ir::Value;

constexpr std::string_view only_sliced_rule = "compute_only_sliced";

/// Neighbouring positions of one axis.
struct Cut {
  int axis = 0;
  Expr start;
  Expr count;

  bool operator==(const Cut&) const = default;
};

/// For each operand of a node, the axis that becomes a given one of its result, if any does.
using Sources = std::vector<std::optional<int>>;

/// What a slice keeps, if that is half of one axis or less.
std::optional<Cut> cut_of(const ir::Node& node) {
  const auto* op = node.as<ir::Slice>();
  if (op == nullptr) return std::nullopt;
  const ir::Shape& whole = node.operands().front().shape();
  std::optional<Cut> cut;
  for (int axis = 0; axis < std::ssize(whole); ++axis) {
    if (op->steps[axis] != 1) return std::nullopt;
    if (op->starts[axis] == 0 && op->shape[axis] == whole[axis]) continue;
    if (cut || !op->shape[axis].constant() || prove_less(whole[axis], 2 * op->shape[axis]))
      return std::nullopt;
    cut = {axis, op->starts[axis], op->shape[axis]};
  }
  return cut;
}

std::optional<Sources> sources_in_reshape(const Value& y, int axis) {
  const ir::Shape& from = y.operand(0).shape();
  const Expr before = product(ir::first_of(y.shape(), axis));
  for (int i = 0; i < std::ssize(from); ++i) {
    if (from[i] == y.shape()[axis] && product(ir::first_of(from, i)) == before) return Sources{i};
  }
  return std::nullopt;
}

/// Only for the rows: the columns are a weight's, which other passes want to see whole.
std::optional<Sources> sources_in_product(const Value& y, int axis) {
  const ir::Contract& op = *y.as<ir::Contract>();
  const ir::AxisList rows = op.left_rest(y.operand(0).rank());
  const auto row = axis - std::ssize(op.left_batch);
  if (row < 0 || row >= std::ssize(rows)) return std::nullopt;
  return Sources{rows[row], std::nullopt};
}

/// Only for the queries, which are the last axis but one of the score operands too.
std::optional<Sources> sources_in_attention(const Value& y, int axis) {
  if (axis != y.rank() - 2) return std::nullopt;
  const std::vector<Value> masks = ir::AttentionOperands::of(*y.node).score_operands;
  Sources sources = {axis};
  sources.resize(y.node->operands().size() - masks.size());
  for (const Value& mask : masks) {
    sources.push_back(mask.shape()[axis] == 1 ? std::nullopt : std::optional(axis));
  }
  return sources;
}

/// Absent if a part of that axis cannot be computed alone.
std::optional<Sources> sources_of(const Value& y, int axis) {
  if (is_elementwise(y.node->op())) return Sources(y.node->operands().size(), axis);
  if (const auto* op = y.as<ir::Permute>()) return Sources{op->order[axis]};
  if (const auto* op = y.as<ir::Reduce>())
    return Sources{ir::other_axes(y.operand(0).rank(), op->axes)[axis]};
  if (const auto* op = y.as<ir::Composite>(); op != nullptr && treats_rows_alike(*op)) {
    if (std::ranges::count(op->axes, axis) > 0) return std::nullopt;
    return Sources(y.node->operands().size(), axis);
  }
  if (y.as<ir::Reshape>() != nullptr) return sources_in_reshape(y, axis);
  if (y.as<ir::Contract>() != nullptr) return sources_in_product(y, axis);
  if (y.as<ir::Attention>() != nullptr) return sources_in_attention(y, axis);
  if (y.as<ir::Expand>() != nullptr && y.operand(0).shape()[axis] == y.shape()[axis])
    return Sources{axis};
  return std::nullopt;
}

/// The values of which all readers need the same cut, and which can give just that.
std::unordered_map<Value, Cut> find_cuts(const ir::Function& f) {
  const auto constants = rewrite::constant_nodes(f);
  std::unordered_map<Value, std::optional<Cut>> wanted;
  const auto want = [&](const Value& x, const std::optional<Cut>& cut) {
    if (const auto [entry, is_new] = wanted.emplace(x, cut); entry->second != cut)
      entry->second.reset();
  };
  for (const Value& result : f.results()) want(result, std::nullopt);

  std::unordered_map<Value, Cut> cuts;
  for (const ir::NodePtr& node : f.nodes() | std::views::reverse) {
    const Value y = {node, 0};
    const std::optional<Cut> cut = constants.contains(node.get()) ? std::nullopt : wanted[y];
    const std::optional<Sources> sources = cut ? sources_of(y, cut->axis) : std::nullopt;
    if (sources) cuts.emplace(y, *cut);
    for (std::size_t i = 0; i < node->operands().size(); ++i) {
      const std::optional<int> axis = sources ? (*sources)[i] : std::nullopt;
      want(y.operand(i), axis ? Cut{*axis, cut->start, cut->count} : cut_of(*node));
    }
  }
  return cuts;
}

/// Up to a product, fusion reads through slices by itself.
void keep_those_after_products(std::unordered_map<Value, Cut>& cuts, const ir::Function& f) {
  for (const ir::NodePtr& node : f.nodes()) {
    const auto is_cut = [&](const Value& x) { return cuts.contains(x); };
    const bool multiplies =
        node->as<ir::Contract>() != nullptr || node->as<ir::Attention>() != nullptr;
    if (!multiplies && std::ranges::none_of(node->operands(), is_cut)) cuts.erase({node, 0});
  }
}

/// The part of a result of `op`, from the parts of its operands.
Value part_by(ir::Op op, const Cut& cut, std::vector<Value> operands) {
  if (const auto* composite = std::get_if<ir::Composite>(&op)) {
    return build_standard(*composite, operands);
  }
  if (auto* reshape = std::get_if<ir::Reshape>(&op)) reshape->shape[cut.axis] = cut.count;
  if (auto* expand = std::get_if<ir::Expand>(&op)) expand->shape[cut.axis] = cut.count;
  if (auto* attention = std::get_if<ir::Attention>(&op)) {
    for (std::optional<Expr>* offset : {&attention->causal_offset, &attention->window_offset}) {
      if (*offset) *offset = **offset + cut.start;
    }
  }
  return ir::make(std::move(op), std::move(operands));
}

ir::Function cut_in_one_region(const ir::Function& f, rewrite::Control& control) {
  if (std::ranges::none_of(f.nodes(),
                           [](const ir::NodePtr& node) { return cut_of(*node).has_value(); }))
    return f;
  std::unordered_map<Value, Cut> cuts = find_cuts(f);
  keep_those_after_products(cuts, f);
  if (cuts.empty()) return f;

  // By the original nodes. The whole values are rebuilt too, and are then left unused.
  std::unordered_map<const ir::Node*, Value> parts;
  std::unordered_map<const ir::Node*, Cut> cuts_by_node;
  for (const auto& [value, cut] : cuts) cuts_by_node.emplace(value.node.get(), cut);
  return rewrite::rebuild(f, [&](const ir::NodePtr& node, const ir::Node& original) {
    const auto part_of = [&](std::size_t i) {
      const Value& operand = original.operands()[i];
      return operand.index == 0 ? parts.find(operand.node.get()) : parts.end();
    };
    if (cut_of(original) && part_of(0) != parts.end() && control.allows(only_sliced_rule)) {
      control.record(only_sliced_rule, original);
      return std::vector{part_of(0)->second};
    }
    if (const auto found = cuts_by_node.find(&original); found != cuts_by_node.end()) {
      const Cut& cut = found->second;
      const Sources sources = sources_of({node, 0}, cut.axis).value();
      std::vector<Value> operands = node->operands();
      for (std::size_t i = 0; i < operands.size(); ++i) {
        if (!sources[i]) continue;
        operands[i] = part_of(i) != parts.end()
                          ? part_of(i)->second
                          : slice(operands[i], *sources[i], cut.start, cut.count);
      }
      parts.emplace(&original, part_by(node->op(), cut, std::move(operands)));
    }
    return results_of(node);
  });
}

}  // namespace

ir::Function compute_only_sliced(const ir::Function& f, rewrite::Control& control) {
  control.introduce(only_sliced_rule);
  return rewrite::in_every_region(
      f, [&](const ir::Function& region) { return cut_in_one_region(region, control); });
}

}  // namespace plait::transform
