#include "driver/kv_cache/old_spelling.hpp"

#include <algorithm>
#include <optional>

#include "ir/build.hpp"
#include "ir/decomposable/update_slice.hpp"
#include "rewrite/rebuild.hpp"
#include "schedule/index_map.hpp"

namespace plait::driver {
namespace {

/// The caches were [batch, heads, length, width].
constexpr int cache_rank = 4;
constexpr int length_axis = 2;

/// The operands of an elementwise op, as they are read for one element of the cache.
struct Sides {
  schedule::Element left;
  schedule::Element right;
};

/// Those of `op`, if it gives the element of `x` at `index`.
std::optional<Sides> sides_of(const ir::Value& x, const schedule::Index& index, const ir::Op& op) {
  const auto [value, place] = schedule::look_through_views(x, index);
  if (!same_op(value.node->op(), op)) return std::nullopt;
  return Sides{schedule::look_through_views(value.operand(0), place),
               schedule::look_through_views(value.operand(1), place)};
}

bool is_position(const schedule::Element& x, const schedule::Index& index) {
  const bool is_only_position = index[length_axis] == 0 && x.value.type().elements() == 1;
  return x.value.as<ir::Iota>() != nullptr &&
         (is_only_position || x.offset() == index[length_axis]);
}

/// Whether it is the example's own entry of a list.
bool is_for_each_example(const schedule::Element& x, const schedule::Index& index,
                         const ir::Expr& batch) {
  return x.value.type().elements() == batch && x.offset() == index.front();
}

bool is_zero(const ir::Value& x) { return ir::uniform_value(x) == traits(x.dtype()).zero; }

/// `x` without any zeros that lengthen it.
ir::Value without_room(const ir::Value& x) {
  const auto* op = x.as<ir::Pad>();
  if (op == nullptr || !is_zero(x.operand(1))) return x;
  const ir::Shape none(cache_rank, 0);
  const ir::Expr& room = op->after[length_axis];
  const bool lengthens = op->before == none && op->after == ir::Shape{0, 0, room, 0};
  return lengthens && prove_less_equal(0, room) ? x.operand(0) : x;
}

std::optional<ir::Value> as_slice_update(const ir::Value& x) {
  if (!same_op(x.node->op(), ir::Scatter{length_axis, std::nullopt}) || x.rank() != cache_rank) {
    return std::nullopt;
  }
  const ir::Value& kept = x.operand(0);
  const ir::Value& fresh = x.operand(2);
  if (kept.as<ir::Select>() == nullptr || !is_zero(kept.operand(2))) return std::nullopt;

  const schedule::Index old_index = schedule::fresh_index(x.shape());
  const schedule::Index new_index = schedule::fresh_index(fresh.shape());
  const auto test = sides_of(kept.operand(0), old_index, ir::Compare{CompareOp::less});
  const auto sum = sides_of(x.operand(1), new_index, ir::Binary{BinaryOp::add});
  const ir::Expr& batch = fresh.shape().front();
  if (!test || !sum || !is_position(test->left, old_index) || !is_position(sum->right, new_index) ||
      test->right.value != sum->left.value || !is_for_each_example(sum->left, new_index, batch) ||
      !is_for_each_example(test->right, old_index, x.shape().front())) {
    return std::nullopt;
  }
  // A negative position would count from the end.
  const ir::Value& starts = sum->left.value;
  if (!same_op(starts.node->op(), ir::Binary{BinaryOp::max}) || !is_zero(starts.operand(1))) {
    return std::nullopt;
  }
  ir::Shape shape = x.shape();
  shape[length_axis] = fresh.shape()[length_axis];
  return update_slice({.axis = length_axis, .length = x.shape()[length_axis], .drops_rest = true},
                      without_room(kept.operand(1)), ir::with_shape(fresh, shape),
                      ir::reshape(starts, {batch}));
}

}  // namespace

ir::Function raise_cache_updates(const ir::Function& f) {
  const auto may_match = [](const ir::Node& node) {
    return node.as<ir::Scatter>() != nullptr && node.operands()[0].as<ir::Select>() != nullptr;
  };
  if (!any_node(f, may_match)) return f;
  return rewrite::in_every_region(f, [](const ir::Function& region) {
    return rewrite::rebuild(region, [](const ir::NodePtr& node, const ir::Node& /*original*/) {
      const std::optional<ir::Value> raised = as_slice_update({node, 0});
      return raised ? std::vector{*raised} : results_of(node);
    });
  });
}

}  // namespace plait::driver
