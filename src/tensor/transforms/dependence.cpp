#include "tensor/transforms/dependence.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

#include "ir/build.hpp"

namespace plait::tensor {
namespace {

/// What `value` rearranges or repeats, as vmap does to each result.
ir::Value without_layout(ir::Value value) {
  while (is_view(value.node->op()) && value.node->as<ir::Slice>() == nullptr) {
    value = ir::Value(value.node->operands().front());
  }
  return value;
}

bool stops_derivative(const ir::Node& node) {
  if (const auto* op = node.as<ir::Composite>()) return op->kind == "detach";
  if (const auto* op = node.as<ir::Unary>()) {
    constexpr std::array steps = {UnaryOp::floor, UnaryOp::ceil, UnaryOp::round};
    if (std::ranges::count(steps, op->kind) > 0) return true;
  }
  return std::ranges::none_of(node.types(),
                              [](const ir::Type& type) { return is_float(type.dtype); });
}

}  // namespace

bool passes_derivative(const Cell& cell) {
  if (!is_float(cell.type.dtype)) return false;
  return cell.step == nullptr ||
         !stops_derivative(*without_layout(cell.step->body->results()[cell.index]).node);
}

std::unordered_set<const ir::Node*> derivative_sources(const Values& values) {
  std::unordered_set<const ir::Node*> sources;
  std::vector<const ir::Node*> pending;
  const auto reach = [&](const ir::Value& value) {
    if (sources.insert(value.node.get()).second) pending.push_back(value.node.get());
  };
  std::ranges::for_each(values, reach);
  while (!pending.empty()) {
    const ir::Node* node = pending.back();
    pending.pop_back();
    if (!stops_derivative(*node)) std::ranges::for_each(node->operands(), reach);
  }
  return sources;
}

void mark_differentiated(const Cells& variables) {
  const auto is_traced = [](const Cell& cell) { return cell.trace != nullptr; };
  const auto mark = [&](const CellPtr& cell) { cell->differentiated = is_traced(*cell); };
  std::ranges::for_each(variables, mark);
  const auto lock = lock_history();
  for (const CellPtr& cell : upstream(variables, is_traced)) {
    std::ranges::for_each(cell->step->operands, mark);
  }
}

std::vector<int> differentiated_positions(const Cells& cells) {
  std::vector<int> positions;
  for (int i = 0; i < std::ssize(cells); ++i) {
    if (cells[i]->differentiated) positions.push_back(i);
  }
  return positions;
}

void inherit_differentiated(const std::vector<Tensor>& arguments,
                            const std::vector<Tensor>& parameters) {
  mark_differentiated(
      ir::pick(cells_of(arguments), differentiated_positions(cells_of(parameters))));
}

Siblings siblings_used(const ir::Function& f) {
  const Values& results = f.results();
  Siblings siblings(results.size());
  if (results.size() < 2) return siblings;

  // For each value, the results that it is, or is computed from.
  std::unordered_map<ir::Value, std::set<int>> used;
  for (int i = 0; i < std::ssize(results); ++i) {
    if (is_float(results[i].dtype())) used[without_layout(results[i])].insert(i);
  }
  for (const ir::NodePtr& node : f.nodes()) {
    if (stops_derivative(*node)) continue;
    for (const ir::Value& operand : node->operands()) {
      if (!used.contains(operand)) continue;
      const std::set<int>& inherited = used.at(operand);
      for (const ir::Value& value : ir::results_of(node)) {
        used[value].insert(inherited.begin(), inherited.end());
      }
    }
  }
  for (int i = 0; i < std::ssize(results); ++i) {
    std::ranges::remove_copy(used[results[i]], std::back_inserter(siblings[i]), i);
  }
  return siblings;
}

void mark_siblings(const std::vector<Tensor>& results, const Siblings& siblings) {
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (siblings[i].empty()) continue;
    const auto lineage = std::make_shared<Lineage>();
    for (const int sibling : siblings[i]) lineage->add(cell_of(results[sibling]));
    cell_of(results[i])->lost = lineage;
  }
}

}  // namespace plait::tensor
