#include "optimize/weights/repacked.hpp"

#include <fmt/core.h>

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

bool is_broadcast_operand(const Value& x) {
  const Value* source = &x;
  while (is_view(source->node->op())) source = &source->operand(0);
  return likely(source->type().elements()) < likely(x.type().elements());
}

/// The name of the first weight that `x` follows from.
std::string weight_behind(const Value& x) {
  const ir::Function f({}, {x});
  const auto found = std::ranges::find_if(
      f.nodes(), [](const ir::NodePtr& node) { return node->as<ir::Weight>() != nullptr; });
  return found == f.nodes().end() ? "" : (*found)->origin().label;
}

class RepackFinder {
 public:
  explicit RepackFinder(bool compact) : compact_(compact) {}

  /// `descents` has those of the parameters.
  void visit(const ir::Function& f, Descents descents) const {
    for (const ir::NodePtr& node : f.nodes()) {
      if (ir::is_packed({node})) report(*node, descents);
      if (is_control_flow(node->op())) enter(*node, descents);
      if (auto descent = descent_of(node, descents)) descents.emplace(Value{node}, *descent);
    }
  }

 private:
  void report(const ir::Node& packed, const Descents& descents) const {
    const auto found = descents.find(packed.operands().front());
    if (found == descents.end() || found->second.is_in_memory) return;
    const auto& [weight, obstacle, is_in_memory] = found->second;
    const std::string subject = weight.empty() ? "its weight" : fmt::format("\"{}\"", weight);
    const char* const by_choice =
        compact_ ? "would grow, and the library is to be compact" : "is not packed ahead";
    ir::remark(ir::SlowPath::weight_repacked, packed,
               fmt::format("{} {}", subject, obstacle.empty() ? by_choice : obstacle));
  }

  void enter(const ir::Node& node, const Descents& outside) const {
    const auto* scan = node.as<ir::Scan>();
    const std::size_t captured = first_captured_parameter(node);
    for (const auto& [name, region] : regions_of(node.op())) {
      Descents inside;
      for (std::size_t i = scan != nullptr ? scan->carried : captured;
           i < region->parameters().size(); ++i) {
        const auto found = outside.find(operand_for(node, i));
        if (found == outside.end()) continue;
        Descent& descent = inside[region->parameters()[i]] = found->second;
        if (i < captured) descent.obstacle = "is scanned, so each step takes another part of it";
        if (descent.obstacle.empty()) descent.obstacle = "is taken apart within a branch or a loop";
      }
      visit(*region, std::move(inside));
    }
  }

  static std::optional<Descent> descent_of(const ir::NodePtr& node, const Descents& descents) {
    if (node->as<ir::Weight>() != nullptr) return Descent{node->origin().label, {}, true};
    const std::vector<Value>& operands = node->operands();
    const auto descends = [&](const Value& x) { return descents.contains(x); };
    const auto first = std::ranges::find_if(operands, [&](const Value& x) {
      return descends(x) && !(is_elementwise(node->op()) && is_broadcast_operand(x));
    });
    if (first == operands.end() || is_control_flow(node->op())) return std::nullopt;

    Descent descent = descents.at(*first);
    descent.is_in_memory = descent.is_in_memory && is_contiguous_part(*node);
    const auto is_known = [&](const Value& x) {
      return descends(x) ? descents.at(x).obstacle.empty() : is_formula(x);
    };
    std::string obstacle;
    if (std::ranges::all_of(operands, is_known)) {
      const std::set<ir::Symbol> symbols = symbols_of(*node);
      if (!symbols.empty()) {
        obstacle = fmt::format("is cut or repeated by the size \"{}\"", symbols.begin()->name());
      }
    } else if (node->as<ir::Gather>() != nullptr) {
      // A table of rows is an embedding, which gives activations.
      if (first != operands.begin() || source_rank(*first) < 3) return std::nullopt;
      obstacle = "is chosen by indices that the call computes";
    } else {
      const bool only_adjusts = std::ranges::all_of(operands, [&](const Value& x) {
        return descends(x) || x.rank() == 0 ||
               (is_elementwise(node->op()) && is_broadcast_operand(x));
      });
      if (!only_adjusts) return std::nullopt;
      obstacle = "is combined with a value that the call computes";
    }
    if (descent.obstacle.empty()) descent.obstacle = std::move(obstacle);
    return descent;
  }

  /// A product reads a reshape of its panels in place, and so it does the panels of one expert.
  static bool is_contiguous_part(const ir::Node& node) {
    if (node.as<ir::Slice>() == nullptr) return node.as<ir::Reshape>() != nullptr;
    return ir::rest_of(node.types().front().shape, 1) ==
           ir::rest_of(node.operands().front().shape(), 1);
  }

  static int source_rank(const Value& x) {
    return is_view(x.node->op()) ? source_rank(x.operand(0)) : x.rank();
  }

  static bool is_formula(const Value& x) {
    if (is_view(x.node->op())) return is_formula(x.operand(0));
    return x.node->operands().empty() && x.as<ir::Parameter>() == nullptr;
  }

  bool compact_;
};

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
  RepackFinder(compact).visit(run, std::move(descents));
}

}  // namespace plait::optimize
