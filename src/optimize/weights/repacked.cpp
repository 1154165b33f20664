#include "optimize/weights/repacked.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "ir/control/control.hpp"
#include "ir/packed/panels.hpp"
#include "ir/remarks.hpp"

namespace plait::optimize {
namespace {

using ir::Value;

/// A value whose elements are those of a weight, perhaps moved, converted or scaled.
struct Descent {
  std::string weight;
  /// Why it is not known before the call; empty if it is.
  std::string obstacle = {};
  /// Whether it lies in memory as it is, so that reading it costs nothing more.
  bool is_in_memory = false;
};
using Descents = std::unordered_map<Value, Descent>;

/// The name of the first weight that `x` follows from.
std::string weight_behind(const Value& x) {
  const ir::Function f({}, {x});
  const auto found = std::ranges::find_if(
      f.nodes(), [](const ir::NodePtr& node) { return node->as<ir::Weight>() != nullptr; });
  return found == f.nodes().end() ? "" : (*found)->origin().label;
}

const Value& before_views(const Value& x) {
  return is_view(x.node->op()) ? before_views(x.operand(0)) : x;
}

bool is_broadcast_operand(const Value& x) {
  return likely(before_views(x).type().elements()) < likely(x.type().elements());
}

/// Whether `x` is the same in each call.
bool is_known(const Value& x, const Descents& descents) {
  if (descents.contains(x)) return descents.at(x).obstacle.empty();
  return before_views(x).node->operands().empty() && !before_views(x).as<ir::Parameter>();
}

bool has_known_operands(const ir::Node& node, const Descents& descents) {
  return std::ranges::all_of(node.operands(),
                             [&](const Value& x) { return is_known(x, descents); });
}

/// Whether `x` is the scales or the zero points that go with gathered codes.
bool is_gathered_table(const Value& x, const Descents& descents) {
  if (x.as<ir::Cast>() != nullptr) return is_gathered_table(x.operand(0), descents);
  return x.as<ir::Gather>() != nullptr && descents.contains(x.operand(0)) &&
         is_broadcast_operand(x.operand(0));
}

/// A product reads a reshape of its panels in place, and so it does the panels of one expert.
bool is_contiguous_part(const ir::Node& node) {
  if (node.as<ir::Slice>() == nullptr) return node.as<ir::Reshape>() != nullptr;
  return ir::rest_of(node.types().front().shape, 1) ==
         ir::rest_of(node.operands().front().shape(), 1);
}

/// What `node` does to the weight that `source` descends from, if that has to wait for the call;
/// otherwise nothing. Absent if the result is an activation rather than a form of that weight.
std::optional<std::string> obstacle_at(const ir::Node& node, const Value& source,
                                       const Descents& descents) {
  const std::vector<Value>& operands = node.operands();
  if (has_known_operands(node, descents)) {
    const std::set<ir::Symbol> symbols = symbols_of(node);
    if (symbols.empty()) return "";
    // Relative positions are padded to the input's length, and then take the part of keys.
    if (node.as<ir::Pad>() != nullptr) return std::nullopt;
    return fmt::format("is cut or repeated by the size \"{}\"", symbols.begin()->name());
  }
  if (node.as<ir::Gather>() != nullptr) {
    // A table of rows is an embedding.
    if (source != operands.front() || before_views(source).rank() < 3) return std::nullopt;
    return "is chosen by indices that the call computes";
  }
  const auto only_adjusts = [&](const Value& x) {
    return descents.contains(x) || x.rank() == 0 || is_gathered_table(x, descents) ||
           (is_elementwise(node.op()) && is_broadcast_operand(x));
  };
  if (!std::ranges::all_of(operands, only_adjusts)) return std::nullopt;
  return "is combined with a value that the call computes";
}

std::optional<Descent> descent_of(const ir::Node& node, const Descents& descents) {
  if (node.as<ir::Weight>() != nullptr) return Descent{node.origin().label, {}, true};
  // A bias is broadcast to an activation, but a byte is also broadcast to the codes that it holds.
  const bool may_add_bias = is_elementwise(node.op()) && !has_known_operands(node, descents);
  const auto source = std::ranges::find_if(node.operands(), [&](const Value& x) {
    return descents.contains(x) && !(may_add_bias && is_broadcast_operand(x));
  });
  if (source == node.operands().end()) return std::nullopt;
  const std::optional<std::string> obstacle = obstacle_at(node, *source, descents);
  if (!obstacle) return std::nullopt;

  Descent descent = descents.at(*source);
  descent.is_in_memory = descent.is_in_memory && is_contiguous_part(node);
  if (descent.obstacle.empty()) descent.obstacle = *obstacle;
  return descent;
}

/// Those of the parameters of `region`, which is a branch or the body of `node`.
Descents descents_within(const ir::Function& region, const ir::Node& node, const Descents& around) {
  const auto* scan = node.as<ir::Scan>();
  const std::size_t captured = first_captured_parameter(node);
  Descents inside;
  for (std::size_t i = scan != nullptr ? scan->carried : captured; i < region.parameters().size();
       ++i) {
    const auto found = around.find(operand_for(node, i));
    if (found == around.end()) continue;
    Descent& descent = inside[region.parameters()[i]] = found->second;
    if (i < captured) descent.obstacle = "is scanned, so each step takes another part of it";
  }
  return inside;
}

void remark_on(const ir::Node& packed, const Descent& descent, bool compact) {
  const std::string subject =
      descent.weight.empty() ? "its weight" : fmt::format("\"{}\"", descent.weight);
  const char* const otherwise = compact ? "would grow, and the library is to be compact"
                                        : "is computed within a branch or a loop";
  ir::remark(
      ir::SlowPath::weight_repacked, packed,
      fmt::format("{} {}", subject, descent.obstacle.empty() ? otherwise : descent.obstacle));
}

/// `inside` has the descents of `branch`, which is one of those of `node`.
void add_chosen_weights(const ir::NodePtr& node, const ir::Function& branch, const Descents& inside,
                        Descents& around) {
  for (int i = 0; i < std::ssize(branch.results()); ++i) {
    const auto found = inside.find(branch.results()[i]);
    if (found == inside.end() || is_broadcast_operand(found->first)) continue;
    around[{node, i}] = {found->second.weight, "is chosen by a branch"};
  }
}

/// A product of few rows may have its weight on the left. That needs no panels, but a weight that
/// the call computes is still written whole.
bool has_computed_weight_on_the_left(const ir::Node& node, const Descents& descents) {
  if (node.as<ir::Contract>() == nullptr) return false;
  const Value& left = node.operands()[0];
  const Value& right = node.operands()[1];
  return descents.contains(left) && !descents.at(left).obstacle.empty() &&
         before_views(left).as<ir::Parameter>() == nullptr && ir::is_packed(right) &&
         !descents.contains(right.operand(0));
}

/// `descents` has those of the parameters. Gives those of all values.
Descents find_repacked(const ir::Function& f, Descents descents, bool compact) {
  for (const ir::NodePtr& node : f.nodes()) {
    if (ir::is_packed({node})) {
      const auto found = descents.find(node->operands().front());
      if (found != descents.end() && !found->second.is_in_memory) {
        remark_on(*node, found->second, compact);
      }
    } else if (has_computed_weight_on_the_left(*node, descents)) {
      remark_on(*node, descents.at(node->operands().front()), compact);
    } else if (is_control_flow(node->op())) {
      for (const auto& [name, region] : regions_of(node->op())) {
        const Descents inside =
            find_repacked(*region, descents_within(*region, *node, descents), compact);
        if (node->as<ir::If>() != nullptr) add_chosen_weights(node, *region, inside, descents);
      }
    } else if (const std::optional<Descent> descent = descent_of(*node, descents)) {
      descents.emplace(Value{node}, *descent);
    }
  }
  return descents;
}

}  // namespace

void remark_on_repacked_weights(const ir::Function& run, const std::vector<Value>& ahead,
                                bool compact) {
  if (!ir::wants_remarks()) return;
  Descents descents;
  const std::size_t first = run.parameters().size() - ahead.size();
  for (std::size_t i = 0; i < ahead.size(); ++i) {
    descents[run.parameters()[first + i]] = {.weight = weight_behind(ahead[i]),
                                             .is_in_memory = true};
  }
  find_repacked(run, std::move(descents), compact);
}

}  // namespace plait::optimize
