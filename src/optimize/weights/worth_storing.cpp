#include "optimize/weights/worth_storing.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "ir/packed/panels.hpp"

namespace plait::optimize {
namespace {

using NodeSet = std::unordered_set<const ir::Node*>;

/// A bias or a norm's gain is widened ahead: a kernel for that in each call would cost more than
/// the memory does.
constexpr double most_bytes_widened_ahead = 128 << 10;

bool repeats_elements(const ir::Node& node) {
  return node.as<ir::Expand>() != nullptr &&
         node.types().front().elements() != node.operands().front().type().elements();
}

/// Whether `node` slices a view down to no more elements than there are beneath that view.
bool undoes_repetition(const ir::Node& node, const NodeSet& dense) {
  if (node.as<ir::Slice>() == nullptr) return false;
  const ir::Value* source = &node.operands().front();
  while (is_view(source->node->op()) || source->as<ir::Cast>() != nullptr) {
    source = &source->operand(0);
  }
  return dense.contains(source->node.get()) &&
         prove_less_equal(node.types().front().elements(), source->type().elements());
}

/// The nodes whose elements take no less to make than to store.
NodeSet dense_nodes(const ir::Function& f) {
  NodeSet dense;
  for (const ir::NodePtr& node : f.nodes()) {
    const auto is_dense = [&](const ir::Value& x) { return dense.contains(x.node.get()); };
    if (is_view(node->op()) || is_elementwise(node->op())) {
      if ((!repeats_elements(*node) && std::ranges::any_of(node->operands(), is_dense)) ||
          undoes_repetition(*node, dense)) {
        dense.insert(node.get());
      }
    } else if (node->as<ir::Iota>() == nullptr) {
      dense.insert(node.get());
    }
  }
  return dense;
}

/// The large views and elementwise results that take more room than all that they are read from.
NodeSet widening_nodes(const ir::Function& f) {
  NodeSet widenings;
  std::unordered_map<ir::Value, double> source_bytes;
  const auto bytes_behind = [&](const ir::Value& x) {
    const auto found = source_bytes.find(x);
    return found == source_bytes.end() ? stored_bytes(x) : found->second;
  };
  for (const ir::NodePtr& node : f.nodes()) {
    if (!is_view(node->op()) && !is_elementwise(node->op())) continue;
    double bytes = 0;
    for (const ir::Value& operand : node->operands()) bytes += bytes_behind(operand);
    const double own = stored_bytes({node});
    if (node->as<ir::Slice>() != nullptr) {
      bytes *= std::min(own / std::max(stored_bytes(node->operands().front()), 1.0), 1.0);
    }
    source_bytes[{node}] = bytes;
    if (own > std::max(bytes, most_bytes_widened_ahead)) widenings.insert(node.get());
  }
  return widenings;
}

bool reads_each_element_once(const ir::Node& node) {
  return is_elementwise(node.op()) || (is_view(node.op()) && !repeats_elements(node)) ||
         node.as<ir::Gather>() != nullptr || node.as<ir::Reduce>() != nullptr;
}

}  // namespace

double stored_bytes(const ir::Value& x) {
  return likely_count(x.type().elements()) * static_cast<double>(byte_size(x.dtype()));
}

std::vector<ir::Value> worth_storing(const ir::Function& f, const NodeSet& ahead,
                                     Widening widening) {
  const NodeSet dense = dense_nodes(f);
  const NodeSet widenings = widening_nodes(f);
  std::unordered_set<ir::Value> needed(f.results().begin(), f.results().end());
  for (const ir::NodePtr& binder : f.effects().binders) needed.insert({binder});
  NodeSet panels;
  NodeSet needed_wide;

  std::vector<ir::Value> stored;
  for (const ir::NodePtr& node : f.nodes() | std::views::reverse) {
    std::vector<ir::Value> results = results_of(node);
    std::erase_if(results, [&](const ir::Value& x) { return !needed.contains(x); });
    if (results.empty()) continue;
    const bool unpacks = ir::is_packed({node});
    const bool is_free = unpacks || node->as<ir::Reshape>() != nullptr;
    const bool is_left_narrow = widenings.contains(node.get()) && !needed_wide.contains(node.get());
    if (ahead.contains(node.get()) && !is_free &&
        (panels.contains(node.get()) || (dense.contains(node.get()) && !is_left_narrow))) {
      stored.insert(stored.end(), results.begin(), results.end());
      continue;
    }
    const bool can_widen =
        !unpacks && (widening == Widening::by_all_readers || reads_each_element_once(*node)) &&
        !(is_view(node->op()) && needed_wide.contains(node.get()));
    // The panels of a chosen weight are a slice of those of all the choices.
    const bool chooses_panels =
        panels.contains(node.get()) && !ahead.contains(node.get()) &&
        (node->as<ir::Slice>() != nullptr || node->as<ir::Reshape>() != nullptr);
    for (const ir::Value& operand : node->operands()) {
      needed.insert(operand);
      // Quantized panels that have been hoisted out of a loop are words.
      const bool is_hoisted = is_control_flow(node->op()) && operand.dtype() == DType::u32 &&
                              !widenings.contains(operand.node.get());
      if (unpacks || chooses_panels || is_hoisted) panels.insert(operand.node.get());
      if (!can_widen) needed_wide.insert(operand.node.get());
    }
  }
  return stored;
}

}  // namespace plait::optimize
