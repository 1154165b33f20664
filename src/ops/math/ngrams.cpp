#include "ops/math/ngrams.hpp"

#include "ops/formula.hpp"

namespace plait::ops {

Value count_ngrams(const Value& tokens, const Value& grams, const Expr& max_skip) {
  const Expr& length = tokens.shape()[1];
  const std::int64_t size = grams.shape()[1].offset();
  const Expr gaps = size == 1 ? 1 : min(max_skip, length) + 1;
  const Value start = along(iota(length), 1, 3);
  const Value gap = along(iota(gaps) + 1, 0, 3);

  // The axes are [row, gap, start, gram].
  const Value end = from_extent(length);
  Value matches = start + gap * static_cast<double>(size - 1) < end;
  for (std::int64_t i = 0; i < size; ++i) {
    const Value places = min(start + gap * static_cast<double>(i), end - 1);
    matches = matches & equal(take(tokens, places, 1), at(grams, 1, i));
  }
  return reduce(BinaryOp::add, cast(matches, DType::f32), {1, 2});
}

}  // namespace plait::ops
