#include "nn/adapt/products.hpp"

#include <algorithm>
#include <utility>

#include "ir/control/control.hpp"

namespace plait::adapt {
namespace {

/// No format has codes of less than a bit. A matrix that is larger than that allows is computed,
/// such as one of sines from a list of frequencies.
constexpr std::int64_t most_codes_in_an_element = 8;

}  // namespace

int Product::input_axis() const {
  const auto* op = node->as<ir::Contract>();
  return (side == 0 ? op->left_sum : op->right_sum).front();
}

ir::Value Product::layer_input() const {
  const auto only_moves = [](const ir::Value& x) {
    if (x.as<ir::Cast>() != nullptr) return is_float(x.dtype()) && is_float(x.operand(0).dtype());
    return is_view(x.node->op()) || x.as<ir::Gather>() != nullptr;
  };
  ir::Value x = data();
  while (only_moves(x) && x.node->origin().label == label()) x = ir::Value(x.operand(0));
  return x;
}

Products::Products(const ir::Function& f, const std::vector<Weight>& weights) : index_(weights) {
  for (const Weight& weight : weights) sizes_.push_back(weight.value.size());
  visit(f, nullptr);
}

const Product* Products::find(const ir::Node& node) const {
  const auto found = positions_.find(&node);
  return found == positions_.end() ? nullptr : &products_[found->second];
}

const ir::Value& Products::outside_regions(const ir::Value& x) const {
  const ir::Value* captured = fact_of(x).captured;
  return captured != nullptr ? *captured : x;
}

void Products::visit(const ir::Function& f, const ir::Node* holder) {
  for (std::size_t i = 0; i < f.parameters().size(); ++i) {
    const bool is_captured = holder != nullptr && i >= ir::first_captured_parameter(*holder);
    Fact fact = {.is_data = true};
    if (is_captured) {
      fact = fact_of(ir::operand_for(*holder, i));
      fact.captured = &outside_regions(ir::operand_for(*holder, i));
    }
    facts_[f.parameters()[i].node.get()] = fact;
  }
  for (const ir::NodePtr& node : f.nodes()) {
    if (node->as<ir::Parameter>() != nullptr) continue;
    facts_[node.get()] = deduce(node);
    if (!is_control_flow(node->op())) continue;
    for (const auto& [name, region] : regions_of(node->op())) visit(*region, node.get());
  }
  for (const ir::Value& result : f.results()) {
    if (const auto weight = weight_behind(result)) others_.insert(*weight);
  }
}

Products::Fact Products::deduce(const ir::NodePtr& node) {
  if (const auto* op = node->as<ir::Constant>()) {
    return {.weight = index_.find(node->origin().label, op->value)};
  }
  if (const std::optional<Product> product = as_product(node)) {
    positions_.emplace(node.get(), products_.size());
    products_.push_back(*product);
    return {.is_data = true};
  }
  std::vector<ir::Value> read = node->operands();
  // The uses of what a region captures lie inside it.
  if (is_control_flow(node->op())) read.resize(ir::first_captured(node->op()));
  Fact fact = {is_control_flow(node->op()) ||
               std::ranges::any_of(read, [&](const ir::Value& x) { return is_data(x); })};
  for (const ir::Value& x : read) {
    std::optional<std::size_t> weight = weight_behind(x);
    if (!weight || weight == fact.weight) continue;
    if (!fact.is_data && (!fact.weight || sizes_[*weight] > sizes_[*fact.weight])) {
      std::swap(weight, fact.weight);
    }
    if (weight) others_.insert(*weight);
  }
  if (const auto* op = node->as<ir::Gather>(); op != nullptr && is_data(read[1])) {
    const std::optional<std::size_t> table = weight_behind(read[0]);
    if (table) embeddings_.emplace(*table, read[0].shape()[op->axis]);
  }
  return fact;
}

std::optional<Product> Products::as_product(const ir::NodePtr& node) const {
  const auto* op = node->as<ir::Contract>();
  const bool is_plain = op != nullptr && op->left_batch.empty() && op->left_sum.size() == 1;
  if (!is_plain && node->as<ir::Conv>() == nullptr) return std::nullopt;
  const int side = is_plain && is_data(node->operands()[1]) ? 0 : 1;
  const ir::Value& matrix = node->operands()[side];
  const std::optional<std::size_t> weight = weight_behind(matrix);
  const std::optional<std::int64_t> elements = matrix.type().elements().constant();
  if (!weight || !is_data(node->operands()[1 - side]) || (is_plain && matrix.rank() != 2) ||
      elements.value_or(0) == 0 || *elements / most_codes_in_an_element > sizes_[*weight]) {
    return std::nullopt;
  }
  return Product{node, side, *weight};
}

}  // namespace plait::adapt
