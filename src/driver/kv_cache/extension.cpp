#include "driver/kv_cache/extension.hpp"

#include <algorithm>

#include "ir/build.hpp"
#include "ir/decomposable/update_slice.hpp"
#include "schedule/index_map.hpp"

namespace plait::driver {
namespace {

using ir::Expr;
using ir::Shape;
using ir::Value;

/// Exporters put a few views round a concat. This bounds the recursion, should there be thousands.
constexpr int max_wrappers = 32;

bool are_same_view(const Value& a, const Value& b) {
  if (a.type() != b.type()) return false;
  const schedule::Index index = schedule::fresh_index(a.shape());
  const schedule::Element first = schedule::look_through_views(a, index);
  const schedule::Element second = schedule::look_through_views(b, index);
  return first.value == second.value && first.offset() == second.offset();
}

/// The axis of `from` that a reshape to `to` leaves whole, as `axis`.
std::optional<int> axis_before_reshape(const Shape& from, const Shape& to, int axis) {
  for (int source = 0; source < std::ssize(from); ++source) {
    if (from[source] == to[axis] &&
        product(ir::first_of(from, source)) == product(ir::first_of(to, axis)) &&
        product(ir::rest_of(from, source + 1)) == product(ir::rest_of(to, axis + 1))) {
      return source;
    }
  }
  return std::nullopt;
}

/// Follows a result back to the concats that append: through reshapes and permutes, and through
/// concats on other axes, such as one that stacks keys and values.
class TailFinder {
 public:
  explicit TailFinder(Value parameter) : parameter_(std::move(parameter)) {}

  /// What `x`, the part of the result that `view` takes, has after that part of the parameter.
  std::optional<Value> tail_of(const Value& x, int axis, const PartView& view, int depth = 0) {
    if (depth > max_wrappers) return std::nullopt;
    if (const auto* op = x.as<ir::Concat>()) {
      return op->axis == axis ? tail_of_append(x, axis, view) : tail_of_stack(x, axis, view, depth);
    }
    if (const auto* op = x.as<ir::Permute>()) {
      const ir::AxisList back = ir::inverse_permutation(op->order);
      const PartView inner = [=](const Value& whole) { return ir::permute(view(whole), back); };
      const std::optional<Value> tail = tail_of(x.operand(0), op->order[axis], inner, depth + 1);
      return tail ? std::optional(ir::permute(*tail, op->order)) : std::nullopt;
    }
    if (x.as<ir::Reshape>() == nullptr) return std::nullopt;
    const Shape& from = x.operand(0).shape();
    const std::optional<int> source = axis_before_reshape(from, x.shape(), axis);
    if (!source) return std::nullopt;
    const PartView inner = [=, source = *source](const Value& whole) {
      const Value part = view(whole);
      return ir::reshape(part, with_extent(from, source, part.shape()[axis]));
    };
    const std::optional<Value> tail = tail_of(x.operand(0), *source, inner, depth + 1);
    if (!tail) return std::nullopt;
    return ir::reshape(*tail, with_extent(x.shape(), axis, tail->shape()[*source]));
  }

  std::vector<PresentPart> appends;

 private:
  std::optional<Value> tail_of_append(const Value& x, int axis, const PartView& view) {
    const std::vector<Value>& parts = x.node->operands();
    if (parts.size() < 2 || !are_same_view(parts.front(), view(parameter_))) return std::nullopt;
    appends.push_back({x, view});
    const Value tail = ir::concat(ir::rest_of(parts, 1), axis);
    return ir::with_shape(tail, with_extent(x.shape(), axis, tail.shape()[axis]));
  }

  std::optional<Value> tail_of_stack(const Value& x, int axis, const PartView& view, int depth) {
    const int across = x.as<ir::Concat>()->axis;
    std::vector<Value> tails;
    Expr start = 0;
    for (const Value& part : x.node->operands()) {
      const Expr count = part.shape()[across];
      const PartView inner = [=](const Value& whole) {
        return ir::slice(view(whole), across, start, count);
      };
      const std::optional<Value> tail = tail_of(part, axis, inner, depth + 1);
      if (!tail) return std::nullopt;
      tails.push_back(*tail);
      start = start + count;
    }
    return ir::concat(tails, across);
  }

  Value parameter_;
};

std::optional<Extension> find_append(const Value& past, const Value& present) {
  const Shape& shape = past.shape();
  // A concat may know a number for an extent that the past leaves open.
  const auto* op = present.as<ir::Concat>();
  const bool is_direct = op != nullptr && present.operand(0) == past;
  const auto axis = static_cast<int>(
      is_direct ? op->axis : std::ranges::mismatch(shape, present.shape()).in1 - shape.begin());
  if (axis == past.rank()) return std::nullopt;
  const Expr& length = present.shape()[axis];
  if (length == shape[axis] ||
      (!is_direct && present.shape() != with_extent(shape, axis, length))) {
    return std::nullopt;
  }
  TailFinder finder(past);
  const std::optional<Value> tail = finder.tail_of(present, axis, std::identity());
  if (!tail) return std::nullopt;
  const ir::UpdateSlice update = {axis, length};
  return Extension{update, *tail, ir::from_extent(shape[axis]), true, std::move(finder.appends)};
}

}  // namespace

std::optional<Extension> find_extension(const Value& past, const Value& present) {
  if (past.dtype() != present.dtype() || past.rank() != present.rank()) return std::nullopt;
  const ir::OriginScope scope(present.node->origin());
  const auto* op = present.as<ir::UpdateSlice>();
  if (op == nullptr) return find_append(past, present);
  if (present.operand(0) != past || op->circular || op->length == past.shape()[op->axis]) {
    return std::nullopt;
  }
  const Value starts = effective_starts(*op, present.operand(1), present.operand(2));
  return Extension{*op, present.operand(1), starts, false, {{present, std::identity()}}};
}

Shape with_extent(Shape shape, int axis, const Expr& extent) {
  shape[axis] = extent;
  return shape;
}

}  // namespace plait::driver
