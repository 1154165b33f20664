#include "schedule/plan/growing_concats.hpp"

#include <algorithm>
#include <ranges>

#include "ir/build.hpp"
#include "rewrite/rebuild.hpp"

namespace plait::schedule {
namespace {

using ir::Node;
using ir::Value;
using ConcatLinks = std::unordered_map<const Node*, const Node*>;

/// The readers of a shorter series do better to pick from the parts themselves.
constexpr std::size_t fewest_parts_of_a_series = 6;
/// The concat that another continues is among the last few that start with the same part.
constexpr int forerunners_tried = 4;

bool continues(const Node& concat, const Node& earlier) {
  const std::vector<Value>& parts = earlier.operands();
  return concat.as<ir::Concat>()->axis == earlier.as<ir::Concat>()->axis &&
         parts.size() < concat.operands().size() &&
         std::equal(parts.begin(), parts.end(), concat.operands().begin());
}

/// For each concat of a long series but the first, the one that it continues.
ConcatLinks find_forerunners(const ir::Function& function) {
  std::unordered_map<Value, std::vector<const Node*>> by_first_part;
  ConcatLinks all;
  ConcatLinks of_long_series;
  for (const ir::NodePtr& node : function.nodes()) {
    if (node->as<ir::Concat>() == nullptr) continue;
    std::vector<const Node*>& alike = by_first_part[node->operands().front()];
    for (const Node* earlier : alike | std::views::reverse | std::views::take(forerunners_tried)) {
      if (continues(*node, *earlier)) all.emplace(node.get(), earlier);
    }
    alike.push_back(node.get());
    if (node->operands().size() < fewest_parts_of_a_series) continue;
    auto link = all.find(node.get());
    while (link != all.end() && of_long_series.insert(*link).second) link = all.find(link->second);
  }
  return of_long_series;
}

/// The concat that `inner` is a part of, if it can lie in that one's memory though others read it.
const Node* home_for(const Value& inner, const rewrite::Uses& uses) {
  const Node* outer = nullptr;
  for (const auto& [reader, position] : uses.of(inner)) {
    if (reader != nullptr && is_elementwise(reader->op())) continue;
    const auto* op = reader != nullptr ? reader->as<ir::Concat>() : nullptr;
    // A length that is no constant might follow from what those others compute.
    if (outer != nullptr || op == nullptr || op->axis != inner.as<ir::Concat>()->axis ||
        !reader->types().front().shape[op->axis].constant()) {
      return nullptr;
    }
    outer = reader;
  }
  return uses.count(inner) > 1 ? outer : nullptr;
}

}  // namespace

ir::Function nest_growing_concats(const ir::Function& function) {
  const ConcatLinks forerunners = find_forerunners(function);
  if (forerunners.empty()) return function;
  std::unordered_map<const Node*, Value> rebuilt;
  return rewrite::rebuild(function, [&](const ir::NodePtr& node, const Node& original) {
    const auto* op = node->as<ir::Concat>();
    if (op == nullptr) return results_of(node);
    Value whole = {node, 0};
    if (const auto found = forerunners.find(&original); found != forerunners.end()) {
      const auto further = ir::rest_of(node->operands(), found->second->operands().size());
      whole = ir::concat(ir::joined({rebuilt.at(found->second)}, further), op->axis);
    }
    return std::vector{rebuilt[&original] = whole};
  });
}

ConcatLinks find_growing_in_place(const ir::Function& function, const rewrite::Uses& uses) {
  ConcatLinks homes;
  std::unordered_map<const Node*, std::size_t> lengths;
  for (const ir::NodePtr& node : function.nodes()) {
    const Node* outer = node->as<ir::Concat>() != nullptr ? home_for({node, 0}, uses) : nullptr;
    if (outer == nullptr) continue;
    homes.emplace(node.get(), outer);
    lengths[outer] = std::max(lengths[outer], lengths[node.get()] + 1);
  }
  // From the last of each series back. Its first concat has at least two parts.
  ConcatLinks chosen;
  for (const ir::NodePtr& node : function.nodes() | std::views::reverse) {
    if (const auto home = homes.find(node.get()); home != homes.end()) {
      if (chosen.contains(home->second)) chosen.insert(*home);
    } else if (const auto length = lengths.find(node.get());
               length != lengths.end() && length->second + 2 >= fewest_parts_of_a_series) {
      chosen.emplace(node.get(), nullptr);
    }
  }
  return chosen;
}

}  // namespace plait::schedule
