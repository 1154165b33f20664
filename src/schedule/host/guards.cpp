#include "schedule/host/guards.hpp"

#include <algorithm>
#include <utility>

#include "base/limits.hpp"

namespace plait::schedule {

using loop::Register;

void Guards::enforce(const ir::Check& check) { fail_when(is_broken(check), {check}); }

void Guards::require_within_bounds(const sym::Symbol& symbol, Register value,
                                   const Origin& origin) {
  const sym::Bounds bounds = symbol.bounds();
  const Register too_low = builder_.compare(CompareOp::less, value, builder_.index(bounds.lowest));
  const auto or_too_high = [&] {
    const Register highest = builder_.index(bounds.highest);
    return builder_.binary(BinaryOp::bit_or, too_low,
                           builder_.compare(CompareOp::greater, value, highest));
  };
  fail_when(bounds.highest == sym::Bounds{}.highest ? too_low : or_too_high(),
            {Failure::OutOfBounds{symbol}, message_prefix(origin)});
}

/// Multiplies the extents out in f64, where an absurd size cannot wrap round to a small one.
void Guards::require_size_fits(const ir::Type& type, const Origin& origin) {
  double most_bytes = sizeof(double);
  for (const sym::Expr& extent : type.shape) {
    const auto [lowest, highest] = extent.bounds();
    most_bytes *= std::max(-static_cast<double>(lowest), static_cast<double>(highest));
  }
  if (most_bytes <= static_cast<double>(most_array_bytes)) return;

  Register bytes = builder_.literal(Scalar::from_integer(DType::f64, sizeof(double)));
  for (const sym::Expr& extent : type.shape) {
    bytes =
        builder_.binary(BinaryOp::mul, bytes, builder_.cast(builder_.index(extent), DType::f64));
  }
  const Register most = builder_.literal(bytes, static_cast<double>(most_array_bytes));
  fail_when(builder_.compare(CompareOp::greater, bytes, most),
            {Failure::TooLarge{type}, message_prefix(origin)});
}

Register Guards::is_broken(const ir::Check& check) {
  using enum ir::Check::Relation;
  if (check.relation == never) return builder_.literal(traits(DType::boolean).one);
  const Register left = builder_.index(check.left);
  const Register right = builder_.index(check.right);
  if (check.relation == less_equal) return builder_.compare(CompareOp::greater, left, right);
  const Register differs = builder_.compare(CompareOp::not_equal, left, right);
  if (check.relation == equal) return differs;
  return builder_.binary(BinaryOp::bit_and, differs,
                         builder_.compare(CompareOp::not_equal, left, builder_.index(1)));
}

void Guards::fail_when(Register condition, Failure failure) {
  failures_.push_back(std::move(failure));
  builder_.when(condition, [&] { builder_.emit(loop::Fail{static_cast<int>(failures_.size())}); });
}

}  // namespace plait::schedule
