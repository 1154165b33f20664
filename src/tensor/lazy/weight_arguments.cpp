#include "tensor/lazy/weight_arguments.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <unordered_map>

#include "ir/control/control.hpp"
#include "ir/packed/panels.hpp"

namespace plait::tensor {
namespace {

/// The parameters that a value is rearranged from: none for a constant, and absent for an
/// activation.
using Sources = std::optional<std::set<int>>;

bool only_rearranges(const ir::Node& node) {
  return is_view(node.op()) || is_elementwise(node.op()) || node.as<ir::Concat>() != nullptr ||
         node.as<ir::Pad>() != nullptr || node.as<ir::Dequantize>() != nullptr ||
         node.operands().empty();
}

bool is_quantized(const ir::Value& x) {
  return is_view(x.node->op()) ? is_quantized(x.operand(0)) : x.as<ir::Dequantize>() != nullptr;
}

/// A GEMM packs its right operand. But one with very few columns is computed transposed, and so is
/// one with quantized weights on the left.
int packed_operand(const ir::Node& product) {
  constexpr std::int64_t few_columns = 8;
  const auto* op = product.as<ir::Contract>();
  if (op == nullptr) return 1;
  const ir::Value& left = product.operands()[0];
  const ir::Value& right = product.operands()[1];
  if (is_quantized(left) != is_quantized(right)) return is_quantized(left) ? 0 : 1;
  const std::int64_t rows =
      likely(sym::product(ir::pick(left.shape(), op->left_rest(left.rank()))));
  const std::int64_t columns =
      likely(sym::product(ir::pick(right.shape(), op->right_rest(right.rank()))));
  return columns < few_columns && rows > columns ? 0 : 1;
}

class WeightFinder {
 public:
  explicit WeightFinder(const std::vector<int>& differentiated)
      : others(differentiated.begin(), differentiated.end()), differentiated_(others) {}

  /// Gives the sources of the results.
  std::vector<Sources> visit(const ir::Function& f, const std::vector<Sources>& parameters) {
    std::unordered_map<ir::Value, Sources> known;
    const auto sources_of = [&](const std::vector<ir::Value>& values) {
      std::vector<Sources> sources(values.size());
      std::ranges::transform(values, sources.begin(), [&](const ir::Value& x) { return known[x]; });
      return sources;
    };
    for (std::size_t i = 0; i < parameters.size(); ++i) known[f.parameters()[i]] = parameters[i];
    for (const ir::NodePtr& node : f.nodes()) {
      if (node->as<ir::Parameter>() != nullptr) continue;
      const std::vector<Sources> results = visit(*node, sources_of(node->operands()));
      for (int i = 0; i < std::ssize(results); ++i) known[{node, i}] = results[i];
    }
    return sources_of(f.results());
  }

  std::set<int> packed;
  std::set<int> others;

 private:
  /// Gives nothing for a node whose results are all activations.
  std::vector<Sources> visit(const ir::Node& node, const std::vector<Sources>& operands) {
    if (const auto* op = node.as<ir::Composite>()) return visit(*op->body, operands);
    if (is_control_flow(node.op())) visit_regions(node, operands);
    if (ir::is_product(node))
      add_product(operands[packed_operand(node)], operands[1 - packed_operand(node)]);
    if (!only_rearranges(node)) return {};
    std::set<int> all;
    for (const Sources& operand : operands) {
      if (!operand) return {};
      all.insert(operand->begin(), operand->end());
    }
    return {all};
  }

  /// Only what a region captures is the same at each step.
  void visit_regions(const ir::Node& node, const std::vector<Sources>& operands) {
    std::vector<Sources> parameters(ir::first_captured_parameter(node));
    parameters.insert(parameters.end(), operands.begin() + ir::first_captured(node.op()),
                      operands.end());
    for (const auto& [name, region] : regions_of(node.op())) visit(*region, parameters);
  }

  void add_product(const Sources& matrix, const Sources& other) {
    if (!matrix || matrix->empty()) return;
    packed.insert(matrix->begin(), matrix->end());
    if (!other) return;
    others.insert(other->begin(), other->end());
    const auto is_differentiated = [&](int position) { return differentiated_.contains(position); };
    if (std::ranges::any_of(*other, is_differentiated))
      others.insert(matrix->begin(), matrix->end());
  }

  std::set<int> differentiated_;
};

}  // namespace

std::vector<int> weight_arguments(const ir::Function& f, const std::vector<int>& differentiated) {
  std::vector<Sources> parameters(f.parameters().size());
  for (int i = 0; i < std::ssize(parameters); ++i) parameters[i] = std::set{i};
  WeightFinder finder(differentiated);
  finder.visit(f, parameters);
  std::vector<int> positions;
  for (const int i : finder.packed) {
    const bool is_static = ir::static_extents(f.parameters()[i].shape()).has_value();
    if (is_static && !finder.others.contains(i)) positions.push_back(i);
  }
  return positions;
}

}  // namespace plait::tensor
