#include "optimize/simplify/merge_siblings.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/build.hpp"
#include "ir/weights/facts.hpp"
#include "rewrite/rebuild.hpp"
#include "rewrite/uses.hpp"

namespace plait::optimize {
namespace {

using ir::Value;

constexpr std::string_view sibling_rule = "merge_siblings";
/// Each sibling then starts a vector, and a cache line.
constexpr std::int64_t sibling_alignment = 16;

/// `x` by a constant [depth, columns], plus a constant [columns].
struct Projection {
  Value weights;
  std::optional<Value> bias;
  Value result;
};

/// A weight as it is stored, or transposed. A narrow or a computed one stays as the packer knows
/// it.
bool is_stored_matrix(const Value& x) {
  const Value& stored = x.as<ir::Permute>() != nullptr ? x.operand(0) : x;
  return x.rank() == 2 && x.dtype() == DType::f32 && ir::is_stored(stored);
}

/// The constant that `x` repeats for every row.
std::optional<Value> repeated_row(const Value& x) {
  if (x.as<ir::Expand>() == nullptr) return std::nullopt;
  const Value& row = x.operand(0);
  const Value& stored = row.as<ir::Reshape>() != nullptr ? row.operand(0) : row;
  const ir::Expr& columns = x.shape().back();
  const bool fits = row.shape().back() == columns && row.type().elements() == columns;
  return fits && ir::is_stored(stored) ? std::optional(reshape(row, {columns})) : std::nullopt;
}

class SiblingFinder {
 public:
  explicit SiblingFinder(const ir::Function& f) : uses_(f) {
    for (const ir::NodePtr& node : f.nodes()) nodes_.emplace(node.get(), node);
  }

  [[nodiscard]] std::optional<Projection> projection_at(const Value& y) const {
    const auto* op = y.as<ir::Contract>();
    if (op == nullptr || !op->left_batch.empty() || !is_stored_matrix(y.operand(1)) ||
        op->left_sum != ir::AxisList{y.operand(0).rank() - 1} ||
        y.shape().back().offset() % sibling_alignment != 0) {
      return std::nullopt;
    }
    Projection projection = {move_axis(y.operand(1), op->right_sum.front(), 0), std::nullopt, y};
    const std::optional<Value> sum = only_consumer(y);
    if (const auto* add = sum ? sum->as<ir::Binary>() : nullptr;
        add && add->kind == BinaryOp::add) {
      projection.bias = repeated_row(sum->operand(sum->operand(0) == y ? 1 : 0));
      if (projection.bias) projection.result = *sum;
    }
    if (has_epilogue(projection.result)) return std::nullopt;
    return projection;
  }

 private:
  [[nodiscard]] std::optional<Value> only_consumer(const Value& x) const {
    if (uses_.count(x) != 1 || uses_.is_result(x)) return std::nullopt;
    return Value{nodes_.at(uses_.of(x).front().consumer), 0};
  }

  /// Whether the product's own kernel would do more than store `x` for a later one.
  [[nodiscard]] bool has_epilogue(const Value& x) const {
    const auto is_next_step = [](const rewrite::Use& use) {
      return use.consumer == nullptr || is_elementwise(use.consumer->op());
    };
    if (std::ranges::all_of(uses_.of(x), is_next_step)) return true;
    const std::optional<Value> next = only_consumer(x);
    return next && is_view(next->node->op()) && has_epilogue(*next);
  }

  rewrite::Uses uses_;
  std::unordered_map<const ir::Node*, ir::NodePtr> nodes_;
};

struct Family {
  std::vector<Projection> members;
  ir::Expr columns = 0;
  std::optional<Value> merged;
};

Value project_all(const Value& x, const std::vector<Projection>& members) {
  std::vector<Value> weights;
  std::vector<Value> biases;
  for (const Projection& member : members) {
    weights.push_back(member.weights);
    biases.push_back(
        member.bias.value_or(broadcast_to(like(x, -0.0), {member.weights.shape()[1]})));
  }
  const Value y = matmul(x, ir::concat(weights, 1));
  const auto has_bias = [](const Projection& member) { return member.bias.has_value(); };
  return std::ranges::any_of(members, has_bias) ? y + ir::concat(biases, 0) : y;
}

ir::Function merge_siblings_in_one_region(const ir::Function& f, rewrite::Control& control) {
  struct Place {
    Family* family;
    ir::Expr first_column;
  };
  const SiblingFinder finder(f);
  std::unordered_map<Value, Family> families;
  std::unordered_map<const ir::Node*, Place> places;
  for (const ir::NodePtr& node : f.nodes()) {
    const std::optional<Projection> projection = finder.projection_at({node, 0});
    if (!projection) continue;
    Family& family = families[node->operands().front()];
    places.emplace(projection->result.node.get(), Place{&family, family.columns});
    family.members.push_back(*projection);
    family.columns = family.columns + projection->weights.shape()[1];
  }
  std::erase_if(places, [](const auto& entry) { return entry.second.family->members.size() < 2; });
  if (places.empty()) return f;

  return rewrite::rebuild(f, [&](const ir::NodePtr& node, const ir::Node& original) {
    const auto place = places.find(&original);
    if (place == places.end()) return results_of(node);
    const auto& [family, first_column] = place->second;
    Value y = {node, 0};
    if (!family->merged) {
      if (!control.allows(sibling_rule)) return results_of(node);
      control.record(sibling_rule, original);
      const bool is_sum = y.as<ir::Contract>() == nullptr;
      const Value& sums = !is_sum ? y : y.operand(y.operand(0).as<ir::Expand>() != nullptr ? 1 : 0);
      family->merged = project_all(sums.operand(0), family->members);
    }
    return std::vector{slice(*family->merged, y.rank() - 1, first_column, y.shape().back())};
  });
}

}  // namespace

ir::Function merge_siblings(const ir::Function& f, rewrite::Control& control) {
  control.introduce(sibling_rule);
  return rewrite::in_every_region(
      f, [&](const ir::Function& region) { return merge_siblings_in_one_region(region, control); });
}

}  // namespace plait::optimize
