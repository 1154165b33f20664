// Sums of products.

#include "tensor/ops/site.hpp"

namespace plait {
namespace {

using namespace tensor;

/// Any two 8-bit integers may meet.
void require_factors(const Site& site, const Input& left, const Input& right) {
  const auto is_byte = [](DType dtype) { return dtype == DType::i8 || dtype == DType::u8; };
  site.require_one_kind({left, right});
  if (is_byte(left.tensor.dtype()) && is_byte(right.tensor.dtype())) return;
  site.require_one_dtype(left, right);
  if (left.tensor.dtype() == DType::boolean) site.fail("it is not defined for bool");
}

/// Like `Site::positions`, but the message for a missing name shows both operands.
AxisList summed_positions(const Site& site, const Input& x, const Axes& axes, const Input& other) {
  for (const AxisRef& axis : axes) {
    if (!axis.axis || x.names().empty() || x.tensor.has(*axis.axis)) continue;
    site.fail("there is no axis \"{}\" in {}, to sum against {}", axis.axis->name(), x.text(),
              other.text());
  }
  return site.positions(x.tensor, axes);
}

Tensor contract_at(const Site& site, const Tensor& a, const Tensor& b, const Axes& a_axes,
                   const Axes& b_axes) {
  const Input left = {"the left operand", a};
  const Input right = {"the right operand", b};
  require_factors(site, left, right);
  if (a_axes.size() != b_axes.size()) {
    site.fail("{} axes of {} cannot pair with {} of {}", a_axes.size(), left.text(), b_axes.size(),
              right.text());
  }
  ir::Contract op = {.left_sum = summed_positions(site, left, a_axes, right),
                     .right_sum = summed_positions(site, right, b_axes, left)};
  const Names a_kept = without(a.axes(), pick_names(a.axes(), op.left_sum));
  const Names b_kept = without(b.axes(), pick_names(b.axes(), op.right_sum));
  const Names batch = without(a_kept, without(a_kept, b_kept));
  op.left_batch = find_names(a.axes(), batch);
  op.right_batch = find_names(b.axes(), batch);

  const Names names = united(united(batch, a_kept), b_kept);
  return make_tensor({a, b}, names, site.where, [&](Values v) {
    const AxisList a_paired = ir::joined(op.left_sum, op.left_batch);
    const AxisList b_paired = ir::joined(op.right_sum, op.right_batch);
    for (std::size_t i = 0; i < a_paired.size(); ++i) {
      v[1] = site.agree(left, a_paired[i], right, b_paired[i], v[1]);
    }
    return ir::make(op, v);
  });
}

}  // namespace

Tensor contract(const Tensor& a, const Tensor& b, const Axes& axes, Where where) {
  return contract_at({"contract", where}, a, b, axes, axes);
}

Tensor contract(const Tensor& a, const Tensor& b, const Axes& a_axes, const Axes& b_axes,
                Where where) {
  return contract_at({"contract", where}, a, b, a_axes, b_axes);
}

Tensor matmul(const Tensor& a, const Tensor& b, Where where) {
  const Site site = {"matmul", where};
  const Input left = {"the left operand", a};
  const Input right = {"the right operand", b};
  require_factors(site, left, right);
  if (a.rank() == 0 || b.rank() == 0) {
    site.fail("neither {} nor {} may be a scalar", left.text(), right.text());
  }
  if (a.axes().empty()) {
    return make_tensor({a, b}, {}, where, [&](const Values& v) {
      const int rows = std::max(b.rank() - 2, 0);
      return ir::matmul(v[0], site.agree(left, a.rank() - 1, right, rows, v[1]));
    });
  }
  const Names shared = without(a.axes(), without(a.axes(), b.axes()));
  if (shared.size() != 1) {
    site.fail("{} and {} share {} axes, not one; say which to sum with contract()", left.text(),
              right.text(), shared.size());
  }
  return contract_at(site, a, b, shared, shared);
}

}  // namespace plait
