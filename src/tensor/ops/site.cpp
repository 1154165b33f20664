#include "tensor/ops/site.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ir/function.hpp"

namespace plait::tensor {
namespace {

/// `value` with the extent `check.right` on `axis`. Only a region can hold a check with a message
/// of its own, so this is a composite.
Value checked(const Value& value, int axis, ir::Check check) {
  ir::Shape shape = value.shape();
  shape[axis] = check.right;
  const Value inner = ir::parameter("", value.type());
  ir::Composite op = {"same_extent"};
  op.body = std::make_shared<const ir::Function>(Values{inner}, Values{with_shape(inner, shape)},
                                                 ir::Effects{{}, {std::move(check)}});
  return ir::make(std::move(op), {value});
}

}  // namespace

std::string Input::text() const { return fmt::format("{} {}", role, shape_text(tensor)); }

bool Site::require_one_kind(std::initializer_list<Input> inputs) const {
  for (const Input& input : inputs) require_assigned(input);
  const auto* named = std::ranges::find_if(inputs, [](auto& x) { return !x.names().empty(); });
  if (named == inputs.end()) return false;
  for (const Input& input : inputs) {
    if (!input.names().empty() || input.tensor.rank() == 0) continue;
    fail("{} is named but {} is positional; convert one with named() or positional()",
         named->text(), input.text());
  }
  return true;
}

void Site::require_one_dtype(const Input& a, const Input& b) const {
  require_assigned(a);
  require_assigned(b);
  if (a.tensor.dtype() == b.tensor.dtype()) return;
  fail("dtypes do not mix: {} in {} but {} in {}; convert one with cast()",
       to_string(a.tensor.dtype()), a.text(), to_string(b.tensor.dtype()), b.text());
}

void Site::require_float(const Input& x) const {
  require_assigned(x);
  if (is_float(x.tensor.dtype())) return;
  fail("{} must have a float dtype, not {}", x.text(), to_string(x.tensor.dtype()));
}

void Site::require_integer(const Input& x) const {
  require_assigned(x);
  if (is_integer(x.tensor.dtype())) return;
  fail("{} must have an integer dtype, not {}", x.text(), to_string(x.tensor.dtype()));
}

void Site::require_scalar(const Input& x) const {
  if (x.tensor.rank() != 0) fail("{} must be a scalar", x.text());
}

void Site::require_axes(const Input& x, const Names& names, std::string_view owner) const {
  if (x.tensor.rank() == std::ssize(names) && without(names, x.names()).empty()) return;
  fail("{} must have the axes {} of {}", x.text(), names_text(names), owner);
}

void Site::require_new(const Input& x, Axis axis) const {
  if (x.tensor.has(axis)) fail("axis \"{}\" would be repeated: {} has it", axis.name(), x.text());
}

Value Site::agree(const Input& left, int left_axis, const Input& right, int right_axis,
                  const Value& value) const {
  const Expr& wanted = left.extent(left_axis);
  const Expr& found = right.extent(right_axis);
  if (value.shape()[right_axis] == wanted) return value;
  const std::string prefix = message_prefix(origin_of(where));
  const std::string first = axis_text(left.tensor, left_axis);
  const std::string second = axis_text(right.tensor, right_axis);
  const std::string subject =
      fmt::format("{}{}: {} is {} in {}\n{}but {}{} in {}", prefix, op, first, to_string(wanted),
                  left.text(), std::string(prefix.size(), ' '),
                  second == first ? "" : second + " is ", to_string(found), right.text());
  if (prove_different(wanted, found)) throw ShapeMismatch(subject);
  return checked(value, right_axis, {ir::Check::Relation::equal, found, wanted, subject});
}

Value Site::agree(const Input& left, const Input& right, Value value, const Names& except) const {
  for (int axis = 0; axis < std::ssize(right.names()); ++axis) {
    const Axis name = right.names()[axis];
    const std::optional<int> other = find_name(left.names(), name);
    if (other && !find_name(except, name)) value = agree(left, *other, right, axis, value);
  }
  return value;
}

std::optional<int> find_name(const Names& names, Axis axis) {
  const auto found = std::ranges::find(names, axis);
  if (found == names.end()) return std::nullopt;
  return static_cast<int>(found - names.begin());
}

AxisList find_names(const Names& names, const Names& wanted) {
  AxisList positions;
  for (const Axis axis : wanted) positions.push_back(find_name(names, axis).value());
  return positions;
}

Names pick_names(const Names& names, const AxisList& positions) {
  return names.empty() ? names : ir::pick(names, positions);
}

Names without(const Names& names, const Names& removed) {
  Names kept;
  for (const Axis axis : names) {
    if (!find_name(removed, axis)) kept.push_back(axis);
  }
  return kept;
}

Names united(const Names& first, const Names& second) {
  return ir::joined(first, without(second, first));
}

Axis fresh_axis(std::string_view base, const Names& taken) {
  std::string name(base);
  while (find_name(taken, Axis(name))) name += '\'';
  return Axis(name);
}

Value line_up(const Value& value, const Names& names, const Names& target) {
  if (names.empty() || names == target) return value;
  const Names missing = without(target, names);
  return unsqueeze(permute(value, find_names(names, without(target, missing))),
                   find_names(target, missing));
}

std::string axis_text(const Tensor& x, int position) {
  if (x.axes().empty()) return fmt::format("axis {}", position);
  return fmt::format("axis \"{}\"", x.axes()[position].name());
}

std::string names_text(const Names& names) {
  return "[" + join(names, ", ", [](Axis axis) { return axis.name(); }) + "]";
}

}  // namespace plait::tensor
